package io.keyberg.iceberg;

import com.google.common.collect.Iterables;
import java.util.List;
import org.apache.iceberg.encryption.EncryptedFiles;
import org.apache.iceberg.encryption.EncryptedInputFile;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.encryption.EncryptionUtil;
import org.apache.iceberg.encryption.KeyManagementClient;
import org.apache.iceberg.encryption.NativeEncryptionInputFile;
import org.apache.iceberg.encryption.NativeEncryptionKeyMetadata;
import org.apache.iceberg.encryption.StandardEncryptionManager;
import org.apache.iceberg.io.InputFile;

/**
 * Iceberg's encryption manager, with three differences. It writes under the newest key-encryption
 * key, where Iceberg takes any, so a new key replaces a leaked one. It never changes, so that
 * committers can share it. And it lets Flink read a file that has no key.
 */
final class TableEncryption extends StandardEncryptionManager {
  private static final long serialVersionUID = 1L;

  private final String keyId;
  private final int keyLength;
  private final KeyManagementClient kms;
  // This is null in a serialized table, which cannot commit.
  private final transient OwnKeys ownKeys;

  TableEncryption(
      List<EncryptedKey> keys,
      String keyId,
      int keyLength,
      KeyManagementClient kms,
      OwnKeys ownKeys) {
    super(keys, keyId, keyLength, kms);
    this.keyId = keyId;
    this.keyLength = keyLength;
    this.kms = kms;
    this.ownKeys = ownKeys;
  }

  @Override
  public FileEncryptionKeys registerKeyMetadata(NativeEncryptionKeyMetadata keyMetadata) {
    List<EncryptedKey> newest = TableKeys.newest(keks()).stream().toList();
    FileEncryptionKeys keys = register(keyMetadata, newest);
    if (ownKeys == null) {
      return keys;
    }
    // That has unwrapped the key, and so the daemon has said which tables hold it.
    return ownKeys
        .replacement(keys.keyEncryptionKey(), keyLength)
        .map(fresh -> register(keyMetadata, List.of(fresh)))
        .orElse(keys);
  }

  private FileEncryptionKeys register(
      NativeEncryptionKeyMetadata keyMetadata, List<EncryptedKey> keks) {
    return new StandardEncryptionManager(keks, keyId, keyLength, kms)
        .registerKeyMetadata(keyMetadata);
  }

  @Override
  public NativeEncryptionInputFile decrypt(EncryptedInputFile file) {
    if (file.encryptedInputFile() instanceof ExpiryFileIO.Keyless keyless) {
      return super.decrypt(EncryptedFiles.encryptedInput(keyless.stored(), file.keyMetadata()));
    }
    return super.decrypt(file);
  }

  /** Flink passes every file through this, also a metadata table's and an old plaintext one. */
  @Override
  public Iterable<InputFile> decrypt(Iterable<EncryptedInputFile> files) {
    return Iterables.transform(
        files, file -> hasKey(file) ? decrypt(file) : file.encryptedInputFile());
  }

  private static boolean hasKey(EncryptedInputFile file) {
    return file.keyMetadata().buffer() != null;
  }

  List<EncryptedKey> keks() {
    return TableKeys.keks(EncryptionUtil.encryptionKeys(this).values());
  }

  KeyManagementClient kms() {
    return kms;
  }
}
