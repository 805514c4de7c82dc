package io.keyberg;

import com.google.common.collect.Lists;
import com.google.protobuf.ByteString;
import io.keyberg.v1.BatchUnwrapKeysRequest;
import io.keyberg.v1.GenerateKeyRequest;
import io.keyberg.v1.GenerateKeyResponse;
import io.keyberg.v1.ListKeysRequest;
import io.keyberg.v1.ListKeysResponse;
import io.keyberg.v1.RewrapKeyRequest;
import io.keyberg.v1.UnwrapKeyRequest;
import io.keyberg.v1.UnwrapKeyResponse;
import io.keyberg.v1.UnwrapResult;
import io.keyberg.v1.WrapKeyRequest;
import io.keyberg.v1.WrapKeyResponse;
import io.keyberg.v1.WrapMode;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.Supplier;

/**
 * Calls a keyberg daemon.
 *
 * <p>A client is safe for concurrent use, cheap to make, and needs no closing: all those of a JVM
 * with the same address and credentials share one connection. Key calls throw {@link
 * KeybergException}. An {@code aad} may be null; it is not stored, and opening needs the same
 * bytes.
 */
public final class KeybergClient {
  /** So many of the largest requests still fit in one message. */
  private static final int BATCH = 128;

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

  /**
   * Returns the end user for whom a call from this thread would act, or empty text for none.
   *
   * @throws IllegalStateException if that is the job's user, and Hadoop cannot tell who it is
   */
  public String user() {
    return caller.user();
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
    UnwrapKeyRequest request = new WrappedKey(keyId, wrapped, aad).request();
    return unwrapped(request, caller.call(keys -> keys.unwrapKey(request)));
  }

  /**
   * Opens any number of wrapped keys in few calls. The results are in order, and each gives its key
   * or throws its own {@link KeybergException}.
   */
  public List<Supplier<DataKey>> batchUnwrapKeys(List<WrappedKey> wrapped) {
    List<Supplier<DataKey>> results = new ArrayList<>();
    for (List<UnwrapKeyRequest> batch :
        Lists.partition(wrapped.stream().map(WrappedKey::request).toList(), BATCH)) {
      BatchUnwrapKeysRequest request =
          BatchUnwrapKeysRequest.newBuilder().addAllRequests(batch).build();
      List<UnwrapResult> answers =
          caller.call(keys -> keys.batchUnwrapKeys(request)).getResultsList();
      if (answers.size() != batch.size()) {
        throw new KeybergException(
            KeybergException.INTERNAL,
            "the daemon answered " + answers.size() + " of " + batch.size() + " keys");
      }
      for (int i = 0; i < batch.size(); i++) {
        results.add(result(batch.get(i), answers.get(i)));
      }
    }
    return results;
  }

  private static Supplier<DataKey> result(UnwrapKeyRequest request, UnwrapResult answer) {
    return () -> {
      if (!answer.hasKey()) {
        throw new KeybergException(answer.getError().getReason(), answer.getError().getMessage());
      }
      return unwrapped(request, answer.getKey());
    };
  }

  private static DataKey unwrapped(UnwrapKeyRequest request, UnwrapKeyResponse response) {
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

  /**
   * Has the daemon encrypt one file into another, and returns the size of that. Both must be in
   * folders that its config shares. The destination appears whole or not at all. An interrupt, or
   * an exception from {@code progress}, cancels the call.
   *
   * @param replace whether the destination may take the place of a file
   * @param progress if not null, is given the source's bytes done and in all, on this thread
   */
  public long encryptFile(
      Path source,
      Path destination,
      StreamForm form,
      boolean replace,
      BiConsumer<Long, Long> progress)
      throws IOException {
    return new FileCall(caller, source, destination, replace, progress).encrypt(form);
  }

  /** The inverse of {@link #encryptFile}. */
  public long decryptFile(
      Path source,
      Path destination,
      StreamForm form,
      boolean replace,
      BiConsumer<Long, Long> progress)
      throws IOException {
    return new FileCall(caller, source, destination, replace, progress).decrypt(form);
  }
}
