package io.keyberg;

import com.google.protobuf.ByteString;
import io.keyberg.v1.GenerateKeyRequest;
import io.keyberg.v1.GenerateKeyResponse;
import io.keyberg.v1.ListKeysRequest;
import io.keyberg.v1.ListKeysResponse;
import io.keyberg.v1.RewrapKeyRequest;
import io.keyberg.v1.UnwrapKeyRequest;
import io.keyberg.v1.UnwrapKeyResponse;
import io.keyberg.v1.WrapKeyRequest;
import io.keyberg.v1.WrapKeyResponse;
import io.keyberg.v1.WrapMode;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * Calls a keyberg daemon.
 *
 * <p>A client is safe for concurrent use, cheap to make, and needs no closing: all those of a JVM
 * with the same address and credentials share one connection. Key calls throw {@link
 * KeybergException}. An {@code aad} may be null; it is not stored, and opening needs the same
 * bytes.
 */
public final class KeybergClient {
  private final Caller caller;
  private final WrapMode mode;

  /**
   * Makes a client, which reads its files and connects on the first call.
   *
   * @param settings those whose names do not begin with {@code keyberg.} are ignored
   * @throws IllegalArgumentException if a setting is unknown or malformed
   */
  public KeybergClient(Map<String, String> settings) {
    Settings parsed = Settings.parse(settings, System.getenv());
    caller = new Caller(parsed);
    mode = parsed.mode();
  }

  /** Makes a random data key of 16, 24, 32 or 64 bytes, and wraps it under a master key. */
  public DataKey generateKey(String keyId, int length, byte[] aad) {
    GenerateKeyRequest request =
        GenerateKeyRequest.newBuilder()
            .setKeyId(Wire.keyId(keyId))
            .setLength(length)
            .setAad(Wire.optional(aad))
            .setMode(mode)
            .build();
    GenerateKeyResponse response = caller.call(keys -> keys.generateKey(request));
    return new DataKey(response.getPlaintextKey(), response.getWrappedKey(), response.getTtl());
  }

  /** Encrypts a data key under a master key. */
  public DataKey wrapKey(String keyId, byte[] plaintext, byte[] aad) {
    WrapKeyRequest request =
        WrapKeyRequest.newBuilder()
            .setKeyId(Wire.keyId(keyId))
            .setPlaintextKey(ByteString.copyFrom(plaintext))
            .setAad(Wire.optional(aad))
            .setMode(mode)
            .build();
    WrapKeyResponse response = caller.call(keys -> keys.wrapKey(request));
    return new DataKey(request.getPlaintextKey(), response.getWrappedKey(), response.getTtl());
  }

  /** Opens a wrapped key of either mode. */
  public DataKey unwrapKey(String keyId, byte[] wrapped, byte[] aad) {
    UnwrapKeyRequest request =
        UnwrapKeyRequest.newBuilder()
            .setKeyId(Wire.keyId(keyId))
            .setWrappedKey(ByteString.copyFrom(wrapped))
            .setAad(Wire.optional(aad))
            .build();
    UnwrapKeyResponse response = caller.call(keys -> keys.unwrapKey(request));
    return new DataKey(response.getPlaintextKey(), request.getWrappedKey(), response.getTtl());
  }

  /**
   * Wraps a key anew, under the newest version of {@code newKeyId}, which may be {@code keyId}. The
   * plaintext stays in the daemon. The mode is as it was, unless {@code keyberg.mode} is set.
   */
  public byte[] rewrapKey(String keyId, byte[] wrapped, byte[] aad, String newKeyId) {
    RewrapKeyRequest request =
        RewrapKeyRequest.newBuilder()
            .setKeyId(Wire.keyId(keyId))
            .setWrappedKey(ByteString.copyFrom(wrapped))
            .setAad(Wire.optional(aad))
            .setNewKeyId(Wire.keyId(newKeyId))
            .setMode(mode)
            .build();
    return caller.call(keys -> keys.rewrapKey(request)).getWrappedKey().toByteArray();
  }

  /** Returns the ids of all master keys that the caller may use, sorted. */
  public List<String> listKeys() {
    List<String> ids = new ArrayList<>();
    String token = "";
    do {
      ListKeysRequest request =
          ListKeysRequest.newBuilder().setPageSize(1000).setPageToken(token).build();
      ListKeysResponse page = caller.call(keys -> keys.listKeys(request));
      page.getKeysList().forEach(key -> ids.add(key.getKeyId()));
      token = page.getNextPageToken();
    } while (!token.isEmpty());
    return ids;
  }

  /** Returns a stream that encrypts into {@code destination}, once the daemon has accepted it. */
  public EncryptingOutputStream encrypt(OutputStream destination, StreamForm form)
      throws IOException {
    return new EncryptingOutputStream(caller, destination, form);
  }

  /**
   * Returns the plaintext of {@code source}. Every byte is authentic, but the plaintext is whole
   * only once a read returns -1. Closing it closes {@code source}.
   */
  public InputStream decrypt(InputStream source, StreamForm form) throws IOException {
    return new DecryptingInputStream(caller, source, form);
  }
}
