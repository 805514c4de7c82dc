package io.keyberg.iceberg;

import java.util.List;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.encryption.EncryptionUtil;
import org.apache.iceberg.encryption.KeyManagementClient;
import org.apache.iceberg.encryption.NativeEncryptionKeyMetadata;
import org.apache.iceberg.encryption.StandardEncryptionManager;

/**
 * Iceberg's encryption manager, with two differences. It writes under the newest key-encryption
 * key, where Iceberg takes any, so a new key replaces a leaked one. And it never changes, so that
 * committers can share it.
 */
final class TableEncryption extends StandardEncryptionManager {
  private static final long serialVersionUID = 1L;

  private final String keyId;
  private final int keyLength;
  private final KeyManagementClient kms;

  TableEncryption(List<EncryptedKey> keys, String keyId, int keyLength, KeyManagementClient kms) {
    super(keys, keyId, keyLength, kms);
    this.keyId = keyId;
    this.keyLength = keyLength;
    this.kms = kms;
  }

  @Override
  public FileEncryptionKeys registerKeyMetadata(NativeEncryptionKeyMetadata keyMetadata) {
    List<EncryptedKey> newest = TableKeys.newest(keks()).stream().toList();
    return new StandardEncryptionManager(newest, keyId, keyLength, kms)
        .registerKeyMetadata(keyMetadata);
  }

  List<EncryptedKey> keks() {
    return TableKeys.keks(EncryptionUtil.encryptionKeys(this).values());
  }

  KeyManagementClient kms() {
    return kms;
  }
}
