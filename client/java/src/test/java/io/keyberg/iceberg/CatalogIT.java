package io.keyberg.iceberg;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.SerializableTable;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.Transaction;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.encryption.BaseEncryptedKey;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.util.SerializationUtil;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CatalogIT extends CatalogCase {
  @ParameterizedTest
  @ValueSource(strings = {"jdbc", "hadoop"})
  void aTableIsEncryptedFromCreationToPurge(String type) throws Exception {
    Table table = create(encrypting(type), encrypted());
    assertEquals(3, metadata(table).formatVersion());
    append(table, 1);
    append(table, 2);
    assertEquals(List.of(), filesWith(MARKER));

    EncryptingCatalog other = encrypting(type);
    assertEquals(List.of(1, 2), ids(other.loadTable(ORDERS)));
    byte[] copy = SerializationUtil.serializeToBytes(SerializableTable.copyOf(table));
    assertEquals(List.of(1, 2), ids(SerializationUtil.deserializeFromBytes(copy)));
    Table files = other.loadTable(TableIdentifier.of("shop", "orders", "files"));
    assertEquals("lake.shop.orders.files", files.name());
    assertTrue(files.newScan().planFiles().iterator().hasNext());

    assertTrue(other.dropTable(ORDERS, true));
    assertFalse(other.tableExists(ORDERS));
    assertEquals(List.of(), files());
  }

  @Test
  void aPlainTableIsAsIcebergMakesIt() throws Exception {
    Table table = create(encrypting("jdbc"), Map.of());
    append(table, 1);
    assertInstanceOf(HadoopFileIO.class, table.io());
    assertEquals(2, metadata(table).formatVersion());
    assertNull(table.properties().get("write.object-storage.enabled"));
    assertEquals(List.of(1), ids(stock("jdbc").loadTable(ORDERS)));
  }

  @Test
  void theCatalogsOverrideEncryptsToo() throws Exception {
    EncryptingCatalog catalog =
        encrypting(
            "jdbc",
            "table-override.encryption.key-id",
            "default",
            "table-default.format-version",
            "2");
    append(create(catalog, Map.of()), 1);
    assertEquals(List.of(), filesWith(MARKER));
  }

  @Test
  void aKeyIdThatDoesNotWorkCreatesNothing() throws Exception {
    EncryptingCatalog catalog = encrypting("jdbc");
    Map<String, String> properties = encrypted("encryption.key-id", "none");
    assertFails("KEY_NOT_FOUND", () -> create(catalog, properties));
    assertFails(
        "KEY_NOT_FOUND", () -> catalog.newCreateTableTransaction(ORDERS, SCHEMA, SPEC, properties));
    assertRefused("is empty", () -> create(catalog, encrypted("encryption.key-id", " ")));
    assertRefused("ORC", () -> create(catalog, encrypted("write.format.default", "orc")));
    assertFalse(catalog.tableExists(ORDERS));
    assertEquals(List.of(), files());
  }

  @Test
  void aNearMissIsAnError() {
    EncryptingCatalog catalog = encrypting("jdbc");
    List<String> misses =
        List.of(
            "encryption.key_id",
            "Encryption.Key-Id",
            "encryption.keyid",
            "encryption-key-id",
            " encryption.key-id",
            "encryption.key",
            "encyption.key-id",
            "encryption.key‑id",
            "write.encryption.key-id",
            "encryption.kms-key-id",
            "keyberg.key-id",
            "keyberg.encrypt_metadata",
            "encrypt-metadata");
    for (String name : misses) {
      assertRefused("encrypts nothing", () -> create(catalog, Map.of(name, "default")));
    }
    assertRefused(
        "true or false", () -> create(catalog, encrypted("keyberg.encrypt-metadata", "yes")));
    assertRefused("needs", () -> create(catalog, Map.of("keyberg.encrypt-metadata", "true")));

    Table table = create(catalog, Map.of("encryption", "none", "primary.key-id", "id"));
    for (String name : misses) {
      assertRefused("encrypts nothing", () -> table.updateProperties().set(name, "a").commit());
    }
  }

  @Test
  void theKeyIdCannotBeAddedChangedOrRemoved() throws Exception {
    EncryptingCatalog catalog = encrypting("jdbc");
    Table plain = create(catalog, Map.of("format-version", "3"));
    assertRefused(
        "encrypt_table",
        () -> plain.updateProperties().set("encryption.key-id", "default").commit());
    assertRefused(
        "encrypt_table",
        () -> catalog.newReplaceTableTransaction(ORDERS, SCHEMA, SPEC, encrypted(), true));
    append(plain, 1);
    assertEquals(List.of(1), ids(stock("jdbc").loadTable(ORDERS)));
    catalog.dropTable(ORDERS, true);

    Table table = create(catalog, encrypted());
    assertRefused("cannot be", () -> table.updateProperties().remove("encryption.key-id").commit());
    assertRefused(
        "cannot be", () -> table.updateProperties().set("encryption.key-id", "other").commit());
    Transaction replace = catalog.newReplaceTableTransaction(ORDERS, SCHEMA, SPEC, Map.of(), false);
    append(replace.table(), 2);
    replace.commitTransaction();
    assertEquals(List.of(2), ids(catalog.loadTable(ORDERS)));
    assertEquals(List.of(), filesWith(MARKER));
  }

  @Test
  void aKeyIdThatAnotherWriterChangedIsRefused() throws Exception {
    Table open = create(encrypting("jdbc"), encrypted());
    Table unchecked = stock("jdbc").loadTable(ORDERS);
    unchecked.updateProperties().set("encryption.key-id", "other").commit();
    assertRefused("is \"other\"", () -> append(encrypting("jdbc").loadTable(ORDERS), 1));
    unchecked.updateProperties().remove("encryption.key-id").commit();
    assertRefused("is missing", () -> append(encrypting("jdbc").loadTable(ORDERS), 1));

    TableOperations operations = ((HasTableOperations) unchecked).operations();
    TableMetadata base = operations.current();
    String kek = base.encryptionKeys().get(0).keyId();
    operations.commit(base, TableMetadata.buildFrom(base).removeEncryptionKey(kek).build());
    open.refresh();
    assertRefused("is missing", () -> append(open, 1));
    assertEquals(List.of(), filesWith(MARKER));
  }

  @ParameterizedTest
  @ValueSource(strings = {"jdbc", "hadoop"})
  void aWriterWithoutEncryptionWritesNoFile(String type) throws Exception {
    create(encrypting(type), encrypted());
    assertRefused(
        "WriteThroughTheEncryptingCatalog", () -> append(stock(type).loadTable(ORDERS), 1));
    assertEquals(List.of(), filesWith(MARKER));
  }

  @Test
  void aCommitOfAPlaintextFileIsRefused() throws Exception {
    Table table = create(encrypting("jdbc"), encrypted());
    DataFile plain = write(unfenced(), 1);
    assertRefused(plain.location(), () -> table.newAppend().appendFile(plain).commit());
    Transaction transaction = table.newTransaction();
    transaction.newFastAppend().appendFile(plain).toBranch("side").commit();
    assertRefused("plaintext file", transaction::commitTransaction);
    assertEquals(List.of(), metadata(encrypting("jdbc").loadTable(ORDERS)).snapshots());
  }

  @Test
  void racingWritersLoseNoKey() throws Exception {
    Table shared = create(encrypting("jdbc"), encrypted("commit.retry.num-retries", "100"));
    Transaction early = encrypting("jdbc").loadTable(ORDERS).newTransaction();
    append(early.table(), 0);
    Table own = encrypting("jdbc").loadTable(ORDERS);
    IntStream.range(1, 13).parallel().forEach(id -> append(id % 3 == 0 ? own : shared, id));
    early.commitTransaction();

    Table table = encrypting("jdbc").loadTable(ORDERS);
    assertEquals(IntStream.range(0, 13).boxed().toList(), ids(table));
    table.snapshots().forEach(snapshot -> assertFalse(snapshot.allManifests(table.io()).isEmpty()));
    assertEquals(1, TableKeys.keks(metadata(table).encryptionKeys()).size());
  }

  @Test
  void aRacingReplaceKeepsARewrappedKey() throws Exception {
    EncryptingCatalog catalog = encrypting("jdbc");
    Table table = create(catalog, encrypted());
    Transaction replace = catalog.newReplaceTableTransaction(ORDERS, SCHEMA, SPEC, Map.of(), false);
    append(replace.table(), 1);

    TableMetadata base = metadata(table);
    EncryptedKey old = base.encryptionKeys().get(0);
    byte[] blob =
        daemon.client().rewrapKey("default", old.encryptedKeyMetadata().array(), null, "default");
    EncryptedKey rewrapped =
        new BaseEncryptedKey(old.keyId(), ByteBuffer.wrap(blob), "default", old.properties());
    assertNotEquals(old.encryptedKeyMetadata(), rewrapped.encryptedKeyMetadata());
    ((HasTableOperations) table).operations().commit(base, TableKeys.replace(base, rewrapped));
    replace.commitTransaction();

    Table fresh = catalog.loadTable(ORDERS);
    assertTrue(
        TableKeys.isSame(rewrapped, TableKeys.keks(metadata(fresh).encryptionKeys()).get(0)));
    assertEquals(List.of(1), ids(fresh));
  }

  @Test
  void aRacingReplaceCannotPutTheMetadataBackInPlaintext() {
    EncryptingCatalog catalog = encrypting("jdbc");
    Table table = create(catalog, encrypted());
    Transaction replace = catalog.newReplaceTableTransaction(ORDERS, SCHEMA, SPEC, Map.of(), false);
    table.updateProperties().set("keyberg.encrypt-metadata", "true").commit();

    assertRefused("run it again", replace::commitTransaction);

    catalog.newReplaceTableTransaction(ORDERS, SCHEMA, SPEC, Map.of(), false).commitTransaction();
    assertEquals("true", catalog.loadTable(ORDERS).properties().get("keyberg.encrypt-metadata"));
  }

  @Test
  void commitsAskTheDaemonForNoMoreKeys() throws Exception {
    Table table = create(encrypting("jdbc"), encrypted());
    IntStream.range(0, 5).forEach(id -> append(table, id));
    assertEquals(5, ids(table).size());
    assertEquals(
        1,
        Files.readAllLines(daemon.file("audit.jsonl")).stream()
            .filter(line -> line.contains("wrap\""))
            .count());
  }

  @Test
  void aPurgeThatCannotOpenTheTableDropsNothing() throws Exception {
    append(create(encrypting("jdbc"), encrypted()), 1);
    EncryptingCatalog cutOff =
        encrypting("jdbc", "keyberg.address", "unix:///none", "keyberg.wait", "0");
    assertFails("UNREACHABLE", () -> cutOff.dropTable(ORDERS, true));
    assertEquals(List.of(1), ids(encrypting("jdbc").loadTable(ORDERS)));
  }

  @Test
  void viewsAndNamespacesPassThrough() {
    TableIdentifier view = TableIdentifier.of("shop", "recent");
    EncryptingCatalog jdbc = encrypting("jdbc");
    jdbc.buildView(view)
        .withSchema(SCHEMA)
        .withDefaultNamespace(view.namespace())
        .withQuery("spark", "SELECT 1")
        .create();
    assertEquals("SELECT 1", jdbc.loadView(view).sqlFor("spark").sql());

    EncryptingCatalog hadoop = encrypting("hadoop");
    hadoop.createNamespace(Namespace.of("other"), Map.of("owner", "spark"));
    assertTrue(hadoop.namespaceExists(Namespace.of("other")));
    assertFalse(hadoop.viewExists(view));
    assertRefused("Views are not supported", () -> hadoop.buildView(view));
  }

  @Test
  void badSettingsFailTheCatalog() {
    assertRefused("keyberg.adress", () -> encrypting("jdbc", "keyberg.adress", "a"));
    assertRefused("by one of", () -> encrypting("jdbc", "keyberg.catalog-impl", "a.B"));
    assertRefused("remove", () -> encrypting("jdbc", "encryption.kms-type", "aws"));
  }
}
