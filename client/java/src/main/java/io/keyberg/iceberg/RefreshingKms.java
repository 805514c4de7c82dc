package io.keyberg.iceberg;

import io.keyberg.KeybergException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.encryption.KeyManagementClient;

/**
 * The KMS client of one version of a table. A session's cache or a streaming job may hold that
 * version until its keys have been rewrapped and the old master key is gone. So when the daemon
 * refuses a key, this refreshes the table, and tries that key as it is wrapped now.
 */
final class RefreshingKms implements KeyManagementClient {
  private static final long serialVersionUID = 1L;

  private final KeyManagementClient kms;
  // A serialized table has no catalog to ask, and there these are null.
  private final transient TableOperations table;
  private final transient List<EncryptedKey> keks;

  RefreshingKms(KeyManagementClient kms, TableOperations table, List<EncryptedKey> keks) {
    this.kms = kms;
    this.table = table;
    this.keks = keks;
  }

  @Override
  public void initialize(Map<String, String> properties) {
    kms.initialize(properties);
  }

  @Override
  public ByteBuffer wrapKey(ByteBuffer key, String keyId) {
    return kms.wrapKey(key, keyId);
  }

  @Override
  public ByteBuffer unwrapKey(ByteBuffer wrapped, String keyId) {
    try {
      return kms.unwrapKey(wrapped, keyId);
    } catch (KeybergException refusal) {
      return kms.unwrapKey(successor(wrapped, refusal).orElseThrow(() -> refusal), keyId);
    }
  }

  private Optional<ByteBuffer> successor(ByteBuffer wrapped, KeybergException refusal) {
    if (table == null) {
      return Optional.empty();
    }
    try {
      List<EncryptedKey> current = table.refresh().encryptionKeys();
      return keks.stream()
          .filter(kek -> kek.encryptedKeyMetadata().equals(wrapped))
          .map(kek -> TableKeys.find(current, kek.keyId()).encryptedKeyMetadata())
          .filter(now -> !now.equals(wrapped))
          .findFirst();
    } catch (RuntimeException e) {
      refusal.addSuppressed(e);
      return Optional.empty();
    }
  }
}
