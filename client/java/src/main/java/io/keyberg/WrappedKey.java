package io.keyberg;

import com.google.protobuf.ByteString;
import io.keyberg.v1.UnwrapKeyRequest;

/** One key for {@link KeybergClient#batchUnwrapKeys}. */
public final class WrappedKey {
  private final UnwrapKeyRequest request;

  /** Takes the key id and the aad, which may be null, that the key was wrapped under. */
  public WrappedKey(String keyId, byte[] wrapped, byte[] aad) {
    request =
        UnwrapKeyRequest.newBuilder()
            .setKeyId(Wire.keyId(keyId))
            .setWrappedKey(ByteString.copyFrom(wrapped))
            .setAad(Wire.optional(aad))
            .build();
  }

  UnwrapKeyRequest request() {
    return request;
  }
}
