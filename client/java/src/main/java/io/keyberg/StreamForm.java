package io.keyberg;

import com.google.protobuf.ByteString;
import io.keyberg.v1.DecryptFileRequest;
import io.keyberg.v1.DecryptHeader;
import io.keyberg.v1.EncryptFileRequest;
import io.keyberg.v1.EncryptHeader;
import io.keyberg.v1.Raw;
import io.keyberg.v1.Sealed;

/** The kind of an encrypted stream, and what opens it. An aad or its prefix may be null. */
public final class StreamForm {
  // Exactly one is set.
  private final Sealed sealed;
  private final Raw raw;

  private StreamForm(Sealed sealed, Raw raw) {
    this.sealed = sealed;
    this.raw = raw;
  }

  /**
   * A file that carries its own wrapped key, which the caller never sees. To decrypt, {@code keyId}
   * may be null; if it is not, a file under another master key is refused.
   */
  public static StreamForm sealed(String keyId, byte[] aad) {
    String id = keyId == null ? "" : Wire.keyId(keyId);
    return new StreamForm(
        Sealed.newBuilder().setKeyId(id).setAad(Wire.optional(aad)).build(), null);
  }

  /** Iceberg's AES GCM Stream, to encrypt under the caller's key of 16, 24 or 32 bytes. */
  public static StreamForm raw(byte[] key, byte[] aadPrefix) {
    return raw(key, aadPrefix, 0);
  }

  /**
   * Iceberg's AES GCM Stream, to decrypt. The format does not mark its end, so take {@code
   * ciphertextLength} from a trusted place such as a manifest, never from storage.
   */
  public static StreamForm raw(byte[] key, byte[] aadPrefix, long ciphertextLength) {
    return new StreamForm(
        null,
        Raw.newBuilder()
            .setKey(ByteString.copyFrom(key))
            .setAadPrefix(Wire.optional(aadPrefix))
            .setCiphertextLength(ciphertextLength)
            .build());
  }

  EncryptFileRequest.Builder encryptFileRequest() {
    EncryptFileRequest.Builder request = EncryptFileRequest.newBuilder();
    return raw == null ? request.setSealed(sealed) : request.setRaw(raw);
  }

  DecryptFileRequest.Builder decryptFileRequest() {
    DecryptFileRequest.Builder request = DecryptFileRequest.newBuilder();
    return raw == null ? request.setSealed(sealed) : request.setRaw(raw);
  }

  EncryptHeader encryptHeader() {
    EncryptHeader.Builder header = EncryptHeader.newBuilder();
    return (raw == null ? header.setSealed(sealed) : header.setRaw(raw)).build();
  }

  DecryptHeader decryptHeader() {
    DecryptHeader.Builder header = DecryptHeader.newBuilder();
    return (raw == null ? header.setSealed(sealed) : header.setRaw(raw)).build();
  }
}
