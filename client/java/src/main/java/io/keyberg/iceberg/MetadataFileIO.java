package io.keyberg.iceberg;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonElement;
import com.google.gson.JsonParser;
import com.google.gson.annotations.SerializedName;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.util.List;
import java.util.Map;
import java.util.zip.GZIPInputStream;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.EncryptedKeyParser;
import org.apache.iceberg.TableMetadataParser;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.hadoop.Configurable;
import org.apache.iceberg.io.FileIO;

/**
 * Encrypts each metadata.json that has the property {@code keyberg.encrypt-metadata}. {@link
 * EncryptingCatalog} gives it to the catalog inside as its {@code io-impl}. It is public only for
 * that.
 */
public final class MetadataFileIO extends WholeFileIO implements Configurable<Object> {
  /** The catalog property that names the FileIO behind this one. */
  static final String STORAGE_IMPL = "io-impl.storage";

  private static final long serialVersionUID = 1L;

  /** These members of a metadata.json, with the id of the key that encrypts it, are the header. */
  private record Members(
      @SerializedName("table-uuid") String uuid,
      Map<String, String> properties,
      @SerializedName("encryption-keys") List<JsonElement> keys,
      @SerializedName("key-id") String kekId) {

    boolean asksForEncryption() {
      return properties != null && TableSettings.encryptsMetadata(properties);
    }

    List<EncryptedKey> keks() {
      TableFile.require(keys != null, "it has no encryption-keys");
      return TableKeys.keks(
          keys.stream().map(key -> EncryptedKeyParser.fromJson(key.toString())).toList());
    }
  }

  private final KeybergKeyManagementClient kms = new KeybergKeyManagementClient();
  private FileIO storage;
  private transient Object hadoopConf;

  /** Iceberg calls this, and then {@link #setConf} and {@link #initialize}. */
  public MetadataFileIO() {}

  @Override
  public void setConf(Object conf) {
    hadoopConf = conf;
  }

  @Override
  public void initialize(Map<String, String> properties) {
    kms.initialize(properties);
    storage = CatalogUtil.loadFileIO(properties.get(STORAGE_IMPL), properties, hadoopConf);
  }

  @Override
  FileIO storage() {
    return storage;
  }

  @Override
  boolean handles(String name) {
    return name.endsWith(".metadata.json") || name.endsWith(".metadata.json.gz");
  }

  @Override
  byte[] toStored(String name, byte[] content) throws IOException {
    Members members = skim(name, content);
    if (!members.asksForEncryption()) {
      return content;
    }
    // The keys of the manifest lists stay out of the header, since they count the snapshots.
    List<EncryptedKey> keks = members.keks();
    EncryptedKey kek = TableKeys.newest(keks).orElseThrow();
    Members header =
        new Members(
            members.uuid(),
            Map.of(TableSettings.KEY_ID, kek.encryptedById()),
            keks.stream().map(EncryptedKeyParser::toJson).map(JsonParser::parseString).toList(),
            kek.keyId());
    return TableFile.METADATA.encrypt(header, unwrap(kek), content);
  }

  @Override
  byte[] fromStored(String name, byte[] stored) throws IOException {
    if (TableFile.METADATA.matches(stored)) {
      Members header = TableFile.header(stored, Members.class);
      EncryptedKey kek = TableKeys.find(header.keks(), header.kekId());
      return TableFile.decrypt(stored, unwrap(kek));
    }
    // So whoever sees the property on a table knows that its metadata is authentic.
    TableFile.require(
        !skim(name, stored).asksForEncryption(),
        "it is plaintext, though it has the property "
            + TableSettings.ENCRYPT_METADATA
            + "; it was replaced, or another catalog class set that property and must unset it");
    return stored;
  }

  private byte[] unwrap(EncryptedKey kek) {
    return TableKeys.unwrap(kek, kms.forTable(TableName.inUse()));
  }

  private static Members skim(String name, byte[] content) throws IOException {
    InputStream stream = new ByteArrayInputStream(content);
    if (TableMetadataParser.Codec.fromFileName(name) == TableMetadataParser.Codec.GZIP) {
      stream = new GZIPInputStream(stream);
    }
    try (InputStreamReader text = new InputStreamReader(stream, UTF_8)) {
      Members members = TableFile.JSON.fromJson(text, Members.class);
      TableFile.require(members != null, "it is empty");
      return members;
    }
  }
}
