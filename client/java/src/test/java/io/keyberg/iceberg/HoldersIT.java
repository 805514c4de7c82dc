package io.keyberg.iceberg;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.iceberg.SerializableTable;
import org.apache.iceberg.Table;
import org.apache.iceberg.Transaction;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.util.SerializationUtil;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * The catalog names its table to the daemon, and the daemon names a key's tables to the catalog.
 */
class HoldersIT extends CatalogCase {
  private static final TableIdentifier COPY = TableIdentifier.of("shop", "copy");

  private static List<EncryptedKey> keks(Table table) {
    return TableKeys.keks(metadata(table).encryptionKeys());
  }

  /** Has the daemon know the table's present key under these names, and under no other. */
  private void hold(Table table, String settings, String... names) throws Exception {
    String file = local(metadata(table).metadataFileLocation()).toString();
    String tables =
        Arrays.stream(names)
            .map(name -> name + ": '" + file + "'")
            .collect(Collectors.joining(", "));
    daemon.reconfigure(
        """
        keys: [{match: default, provider: local, tables: ["shop.*"]}]
        catalog: {tables: {%s}}
        %s"""
            .formatted(tables, settings));
    byte[] wrapped = KeybergKeyManagementClient.copyOf(keks(table).get(0).encryptedKeyMetadata());
    for (int i = 0;
        daemon.client().unwrapKey("default", wrapped, null).tables().size() < names.length;
        i++) {
      assertTrue(i < 1000, "the daemon does not find the tables");
      Thread.sleep(10);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "cache: {ttl: 0s}"})
  void aTableAndItsCopyEachWriteUnderOneFreshKey(String settings) throws Exception {
    Table created = create(encrypting("jdbc"), encrypted());
    append(created, 1);
    encrypting("jdbc").registerTable(COPY, metadata(created).metadataFileLocation());
    hold(created, settings, "shop.orders", "shop.copy");
    String shared = keks(created).get(0).keyId();

    for (TableIdentifier name : List.of(ORDERS, COPY)) {
      Table table = encrypting("jdbc").loadTable(name);
      Transaction transaction = table.newTransaction();
      append(transaction.table(), 2);
      append(transaction.table(), 3);
      transaction.commitTransaction();
      append(table, 4);
      append(encrypting("jdbc").loadTable(name), 5);

      Table read = encrypting("jdbc").loadTable(name);
      assertEquals(List.of(1, 2, 3, 4, 5), ids(read));
      assertEquals(2, keks(read).size());
      List<EncryptedKey> keys = metadata(read).encryptionKeys();
      assertEquals(1, keys.stream().filter(key -> shared.equals(key.encryptedById())).count());
    }
  }

  @Test
  void aCopyThatTheDaemonHasYetToSeeGetsItsOwnKey() throws Exception {
    Table created = create(encrypting("jdbc"), encrypted());
    hold(created, "", "shop.orders");
    Table copy = encrypting("jdbc").registerTable(COPY, metadata(created).metadataFileLocation());
    append(copy, 1);
    assertEquals(2, keks(copy).size());
  }

  @Test
  void encryptedMetadataLeavesASharedKeyToo() throws Exception {
    Table created = create(encrypting("jdbc"), encrypted("keyberg.encrypt-metadata", "true"));
    hold(created, "", "shop.orders", "shop.copy");
    Table table = encrypting("jdbc").loadTable(ORDERS);
    table.updateProperties().set("comment", "one").commit();
    table.updateProperties().set("comment", "two").commit();
    assertEquals(2, keks(table).size());
    assertNotEquals(
        keks(created).get(0).keyId(), TableKeys.newest(keks(table)).orElseThrow().keyId());
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"shop.orders", "shop.ORDERS", "shop.before", "shop.orders shop.orders__dbt_tmp"})
  void itsOwnNamesCostATableNoKey(String names) throws Exception {
    hold(create(encrypting("jdbc"), encrypted()), "", names.split(" "));
    Table table = encrypting("jdbc").loadTable(ORDERS);
    append(table, 1);
    assertEquals(1, keks(table).size());
  }

  @Test
  void eachKeyCallNamesTheTableAndTheApplication() throws Exception {
    String[] spark = {"app-id", "app-7"};
    append(create(encrypting("jdbc", spark), encrypted("keyberg.encrypt-metadata", "true")), 1);
    EncryptingCatalog catalog = encrypting("jdbc", spark);
    catalog.loadTable(TableIdentifier.of("shop", "orders", "files")).newScan().planFiles().close();
    Table table = catalog.loadTable(ORDERS);
    byte[] copy = SerializationUtil.serializeToBytes(SerializableTable.copyOf(table));
    assertEquals(List.of(1), ids(SerializationUtil.deserializeFromBytes(copy)));
    new RewrapKeys(catalog).table(ORDERS);

    encrypting("jdbc", "app-id", "app-7", "keyberg.source", "nightly").loadTable(ORDERS);
    daemon.awaitAudit("\"source\":\"nightly\"");
    List<String> lines =
        Files.readAllLines(daemon.file("audit.jsonl")).stream()
            .filter(line -> line.contains("wrap\"") && !line.contains("nightly"))
            .toList();
    assertFalse(lines.isEmpty());
    for (String line : lines) {
      assertTrue(line.contains("\"shop.orders\"") && line.contains("\"source\":\"app-7\""), line);
    }
  }
}
