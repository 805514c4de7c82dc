package io.keyberg.iceberg;

import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.encryption.EncryptedKey;

/**
 * Keeps one table's writer off a key-encryption key that another table holds too, as a registered
 * copy and its original do. Whoever had that key through the other table could read the new rows.
 */
final class OwnKeys {
  private final String table;
  private final CachingKms kms;
  private final Predicate<String> exists;

  // A commit's retries use this again. It is guarded by this object's lock.
  private EncryptedKey fresh;

  /** The predicate tells whether the catalog has a table of some name. */
  OwnKeys(String table, CachingKms kms, Predicate<String> exists) {
    this.table = table;
    this.kms = kms;
    this.exists = exists;
  }

  /**
   * Returns a new key to write under, if another table holds this one. The caller must have
   * unwrapped it, since it is that reply which names the key's tables.
   */
  synchronized Optional<EncryptedKey> replacement(EncryptedKey newest, int keyLength) {
    if (!namesAnother(kms.tablesOf(newest.encryptedKeyMetadata()))) {
      return Optional.empty();
    }
    long after = TableKeys.timestamp(newest);
    if (fresh == null || TableKeys.timestamp(fresh) <= after) {
      fresh = TableKeys.newKek(newest.encryptedById(), keyLength, after, kms);
    }
    return Optional.of(fresh);
  }

  /** Adds a new key if the metadata itself would be encrypted under another table's. */
  TableMetadata forMetadata(TableMetadata metadata) {
    if (!TableSettings.encryptsMetadata(metadata.properties())) {
      return metadata;
    }
    EncryptedKey newest = TableKeys.newest(metadata.encryptionKeys()).orElseThrow();
    TableKeys.unwrap(newest, kms);
    return replacement(newest, TableKeys.keyLength(metadata))
        .map(kek -> TableMetadata.buildFrom(metadata).addEncryptionKey(kek).build())
        .orElse(metadata);
  }

  private boolean namesAnother(List<String> holders) {
    List<String> bases = holders.stream().map(TableName::base).distinct().toList();
    if (bases.size() != 1) {
      return bases.size() > 1;
    }
    // A REST server may keep its names in lower case, as Hive does.
    if (bases.get(0).equalsIgnoreCase(TableName.base(table))) {
      return false;
    }
    // The daemon has yet to see this name. If the other is gone, the table has just been renamed.
    return holders.stream().anyMatch(exists);
  }
}
