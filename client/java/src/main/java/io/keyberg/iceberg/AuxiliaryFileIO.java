package io.keyberg.iceberg;

import com.google.gson.annotations.SerializedName;
import java.util.regex.Pattern;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;

/**
 * Encrypts the files of one table that Iceberg would leave in plaintext: its statistics, its
 * partition statistics, and the manifests of Flink's checkpoints. Iceberg has no place for their
 * keys, so they are known by their names.
 */
final class AuxiliaryFileIO extends WholeFileIO {
  private static final long serialVersionUID = 1L;
  private static final Pattern STATISTICS = Pattern.compile(".*\\.stats|partition-stats-.*");
  // The parts are the job, operator, subtask, attempt, checkpoint and count, and perhaps a UUID.
  private static final Pattern FLINK_MANIFEST =
      Pattern.compile("[0-9a-f]{32}-[0-9a-f]{32}(-[0-9]+){4}(-[0-9a-f-]{36})?\\.avro");

  /** The key is named and not copied, so that a rewrap need not touch the file. */
  private record Header(
      @SerializedName("table-uuid") String uuid,
      @SerializedName("file-name") String name,
      @SerializedName("key-id") String kekId) {}

  private final FileIO storage;
  private final String table;
  private final String uuid;
  private final TableEncryption encryption;

  AuxiliaryFileIO(FileIO storage, String table, String uuid, TableEncryption encryption) {
    this.storage = storage;
    this.table = table;
    this.uuid = uuid;
    this.encryption = encryption;
  }

  @Override
  FileIO storage() {
    return storage;
  }

  /** An executor may open the table's encrypted metadata.json through this. */
  @Override
  public InputFile newInputFile(String path) {
    return TableName.using(table, () -> super.newInputFile(path));
  }

  @Override
  boolean handles(String name) {
    return STATISTICS.matcher(name).matches() || FLINK_MANIFEST.matcher(name).matches();
  }

  @Override
  byte[] toStored(String name, byte[] content) {
    EncryptedKey kek = TableKeys.newest(encryption.keks()).orElse(null);
    TableFile.require(kek != null, "the table has a key id and no key; run encrypt_table on it");
    Header header = new Header(uuid, name, kek.keyId());
    return TableFile.AUXILIARY.encrypt(header, TableKeys.unwrap(kek, encryption.kms()), content);
  }

  @Override
  byte[] fromStored(String name, byte[] stored) {
    if (!TableFile.AUXILIARY.matches(stored)) {
      // Another writer made it, or the table was not yet encrypted.
      return stored;
    }
    Header header = TableFile.header(stored, Header.class);
    TableFile.require(
        uuid.equals(header.uuid()) && name.equals(header.name()),
        "it was written under another name, or for another table");
    EncryptedKey kek = TableKeys.find(encryption.keks(), header.kekId());
    return TableFile.decrypt(stored, TableKeys.unwrap(kek, encryption.kms()));
  }
}
