package io.keyberg.iceberg;

import java.nio.ByteBuffer;
import java.security.SecureRandom;
import java.util.Base64;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.iceberg.MetadataUpdate;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.encryption.BaseEncryptedKey;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.encryption.KeyManagementClient;

/**
 * Reads and edits a table's key-encryption keys, which the master key wraps. The other entries of
 * its {@code encryption-keys} are the keys of manifest lists, each under one of these.
 */
final class TableKeys {
  /** Only a key-encryption key has this property. It is the AAD of the keys below it. */
  static final String TIMESTAMP = "KEY_TIMESTAMP";

  private static final SecureRandom RANDOM = new SecureRandom();

  private TableKeys() {}

  /** Returns the id of the table's master key, or null. */
  static String keyId(TableMetadata metadata) {
    return metadata == null ? null : metadata.properties().get(TableSettings.KEY_ID);
  }

  static int keyLength(TableMetadata metadata) {
    return metadata.propertyAsInt(
        TableProperties.ENCRYPTION_DEK_LENGTH, TableProperties.ENCRYPTION_DEK_LENGTH_DEFAULT);
  }

  static List<EncryptedKey> keks(Collection<EncryptedKey> keys) {
    return keys.stream().filter(TableKeys::isKek).toList();
  }

  private static boolean isKek(EncryptedKey key) {
    return key.properties() != null && key.properties().containsKey(TIMESTAMP);
  }

  /** Returns the key that everything new is written under. */
  static Optional<EncryptedKey> newest(Collection<EncryptedKey> keys) {
    return keks(keys).stream()
        .max(Comparator.comparingLong(TableKeys::timestamp).thenComparing(EncryptedKey::keyId));
  }

  static EncryptedKey find(List<EncryptedKey> keks, String id) {
    return keks.stream()
        .filter(kek -> kek.keyId().equals(id))
        .findFirst()
        .orElseThrow(() -> new IllegalArgumentException("the table lacks its key " + id));
  }

  static long timestamp(EncryptedKey kek) {
    return Long.parseLong(kek.properties().get(TIMESTAMP));
  }

  static byte[] unwrap(EncryptedKey kek, KeyManagementClient kms) {
    return kms.unwrapKey(kek.encryptedKeyMetadata(), kek.encryptedById()).array();
  }

  /**
   * Gives a table with a key id its first key-encryption key, which also proves that the id works.
   */
  static TableMetadata withKek(TableMetadata metadata, KeyManagementClient kms) {
    if (keyId(metadata) == null || newest(metadata.encryptionKeys()).isPresent()) {
      return metadata;
    }
    return withNewKek(metadata, kms);
  }

  /** Adds a key-encryption key, which is the newest. */
  static TableMetadata withNewKek(TableMetadata metadata, KeyManagementClient kms) {
    long after = newest(metadata.encryptionKeys()).map(TableKeys::timestamp).orElse(0L);
    EncryptedKey kek = newKek(keyId(metadata), keyLength(metadata), after, kms);
    return TableMetadata.buildFrom(metadata).addEncryptionKey(kek).build();
  }

  /** Makes a key-encryption key as Iceberg does, dated after a time whatever the clock says. */
  static EncryptedKey newKek(String keyId, int length, long after, KeyManagementClient kms) {
    long timestamp = Math.max(System.currentTimeMillis(), after + 1);
    return new BaseEncryptedKey(
        Base64.getEncoder().encodeToString(random(16)),
        kms.wrapKey(ByteBuffer.wrap(random(length)), keyId),
        keyId,
        Map.of(TIMESTAMP, Long.toString(timestamp)));
  }

  /** Replaces the entry of the same id. Iceberg ignores an addition whose id it knows. */
  static TableMetadata replace(TableMetadata metadata, EncryptedKey kek) {
    return TableMetadata.buildFrom(metadata)
        .removeEncryptionKey(kek.keyId())
        .addEncryptionKey(kek)
        .build();
  }

  /**
   * Carries over the key-encryption keys of the table as it is now, unless the commit itself edits
   * them. A REPLACE commits the metadata that it began with, and so would undo a rewrap.
   */
  static TableMetadata keepKeks(TableMetadata base, TableMetadata metadata) {
    List<EncryptedKey> proposed = keks(metadata.encryptionKeys());
    TableMetadata kept = metadata;
    for (EncryptedKey kek : keks(base.encryptionKeys())) {
      if (proposed.stream().noneMatch(other -> isSame(kek, other)) && !edits(metadata, kek)) {
        kept = replace(kept, kek);
      }
    }
    return kept;
  }

  static boolean isSame(EncryptedKey one, EncryptedKey other) {
    return one.keyId().equals(other.keyId())
        && one.encryptedKeyMetadata().equals(other.encryptedKeyMetadata());
  }

  private static boolean edits(TableMetadata metadata, EncryptedKey kek) {
    return metadata.changes().stream()
        .anyMatch(
            change ->
                change instanceof MetadataUpdate.RemoveEncryptionKey removal
                    && removal.keyId().equals(kek.keyId()));
  }

  static byte[] random(int length) {
    byte[] bytes = new byte[length];
    RANDOM.nextBytes(bytes);
    return bytes;
  }
}
