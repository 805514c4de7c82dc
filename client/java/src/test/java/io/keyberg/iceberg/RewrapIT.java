package io.keyberg.iceberg;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import io.keyberg.iceberg.RewrapKeys.Result;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.Transaction;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.hadoop.HadoopCatalog;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests the action that moves tables' keys to another master key, and its races. */
class RewrapIT extends CatalogCase {
  /** A Hadoop catalog that lets a test act before and after each of the action's loads. */
  public static final class Racing extends HadoopCatalog {
    private int loads;
    private Consumer<Integer> afterLoad = load -> {};
    private Consumer<Integer> beforeLoad = load -> {};

    public Racing() {}

    @Override
    public Table loadTable(TableIdentifier identifier) {
      loads++;
      beforeLoad.accept(loads);
      Table table = super.loadTable(identifier);
      afterLoad.accept(loads);
      return table;
    }
  }

  private EncryptingCatalog racing() {
    Map<String, String> settings =
        daemon.settings(
            "keyberg.catalog-impl",
            Racing.class.getName(),
            "warehouse",
            "file:" + daemon.file("warehouse"));
    EncryptingCatalog catalog = new EncryptingCatalog();
    catalog.setConf(new Configuration());
    catalog.initialize("lake", settings);
    return catalog;
  }

  private static List<EncryptedKey> keks(Table table) {
    table.refresh();
    return TableKeys.keks(metadata(table).encryptionKeys());
  }

  private static void addKek(Table table) {
    EncryptingOperations operations =
        (EncryptingOperations) ((HasTableOperations) table).operations();
    TableMetadata base = operations.refresh();
    operations.commit(base, TableKeys.withNewKek(base, operations.kms()));
  }

  /** Leads the key id "default" to the master key "other". */
  private void moveRoute(String previous) throws Exception {
    daemon.reconfigure("keys: [{match: default, provider: local, key: other" + previous + "}]");
  }

  @ParameterizedTest
  @CsvSource({"jdbc,false", "jdbc,true", "hadoop,true"})
  void nothingNeedsTheOldMasterKeyAfterwards(String type, String hidden) throws Exception {
    // Without a cache, an open table needs the daemon for each use of a key.
    daemon.with("cache: {ttl: 0s}").reconfigure("");
    Map<String, String> properties = encrypted("keyberg.encrypt-metadata", hidden);
    Table table = create(encrypting(type), properties);
    append(table, 1);
    addKek(table);
    append(table, 2);
    List<EncryptedKey> before = keks(table);
    Table staleReader = encrypting(type).loadTable(ORDERS);
    Transaction staleWriter = encrypting(type).loadTable(ORDERS).newTransaction();
    append(staleWriter.table(), 3);
    Transaction staleReplace =
        encrypting(type).newReplaceTableTransaction(ORDERS, SCHEMA, SPEC, properties, false);

    moveRoute(", previous: [{provider: local, key: default}]");
    assertEquals(new Result(ORDERS, "default", 2), new RewrapKeys(encrypting(type)).table(ORDERS));
    moveRoute("");

    List<EncryptedKey> after = keks(table);
    for (int i = 0; i < before.size(); i++) {
      assertEquals(before.get(i).keyId(), after.get(i).keyId());
      assertEquals(before.get(i).properties(), after.get(i).properties());
      EncryptedKey old = before.get(i);
      assertFails(
          "BAD_CIPHERTEXT", () -> TableKeys.unwrap(old, encrypting(type).inner().kms(ORDERS)));
    }
    assertEquals(List.of(1, 2), ids(staleReader));
    staleWriter.commitTransaction();
    assertEquals(List.of(1, 2, 3), ids(encrypting(type).loadTable(ORDERS)));
    append(staleReplace.table(), 4);
    staleReplace.commitTransaction();
    Table replaced = encrypting(type).loadTable(ORDERS);
    assertEquals(List.of(4), ids(replaced));
    replaced.snapshots().forEach(snapshot -> snapshot.allManifests(replaced.io()));
  }

  @Test
  void theRightToRewrapIsEnough() throws Exception {
    append(create(encrypting("jdbc"), encrypted()), 1);
    daemon.reconfigure("policy: {rules: [{users: ['uid:*'], keys: ['*'], actions: [rewrap]}]}");
    assertEquals(1, new RewrapKeys(encrypting("jdbc")).table(ORDERS).rewrappedKeys());
    assertFails("DENIED", () -> encrypting("jdbc").loadTable(ORDERS).newScan().planFiles());
  }

  @Test
  void aCommitThatLosesARaceIsRepeated() throws Exception {
    Table table = create(encrypting("hadoop"), encrypted());
    EncryptedKey old = keks(table).get(0);
    EncryptingCatalog catalog = racing();
    ((Racing) catalog.delegate()).afterLoad =
        load -> {
          if (load <= 3) {
            append(table, load);
          }
        };
    new RewrapKeys(catalog).table(ORDERS);
    assertNotEquals(old.encryptedKeyMetadata(), keks(table).get(0).encryptedKeyMetadata());
    assertEquals(List.of(1, 2, 3), ids(table));
  }

  @Test
  void aKeyThatAnotherCommitBringsIsRewrappedToo() throws Exception {
    Table table = create(encrypting("hadoop"), encrypted());
    EncryptingCatalog catalog = racing();
    ((Racing) catalog.delegate()).beforeLoad =
        load -> {
          if (load == 2) {
            addKek(table);
          }
        };
    assertEquals(2, new RewrapKeys(catalog).table(ORDERS).rewrappedKeys());
  }

  @Test
  void aCatalogThatKeepsTheOldKeyFailsTheRewrap() throws Exception {
    EncryptedKey old = keks(create(encrypting("hadoop"), encrypted())).get(0);
    TableOperations stock = ((HasTableOperations) stock("hadoop").loadTable(ORDERS)).operations();
    EncryptingCatalog catalog = racing();
    ((Racing) catalog.delegate()).beforeLoad =
        load -> {
          if (load == 2) {
            TableMetadata base = stock.refresh();
            stock.commit(base, TableKeys.replace(base, old));
          }
        };
    assertRefused("still has the old wrapped key", () -> new RewrapKeys(catalog).table(ORDERS));
  }

  @Test
  void aTableThatVanishesAfterTheListingIsAFailure() {
    create(encrypting("hadoop"), encrypted());
    EncryptingCatalog catalog = racing();
    ((Racing) catalog.delegate()).beforeLoad = load -> stock("hadoop").dropTable(ORDERS, false);
    assertRefused("1 failed", () -> new RewrapKeys(catalog).namespace(ORDERS.namespace()));
  }

  @ParameterizedTest
  @CsvSource({"jdbc", "hadoop"})
  void aNamespaceGoesOnPastAFailure(String type) throws Exception {
    EncryptingCatalog catalog = encrypting(type);
    TableIdentifier plain = TableIdentifier.of("shop", "plain");
    TableIdentifier nested = TableIdentifier.of("shop", "eu", "orders");
    TableIdentifier broken = TableIdentifier.of("shop", "broken");
    catalog.createTable(plain, SCHEMA);
    catalog.createTable(TableIdentifier.of("shopping", "lists"), SCHEMA, SPEC, encrypted());
    Table last = catalog.createTable(nested, SCHEMA, SPEC, encrypted());
    RewrapKeys action = new RewrapKeys(catalog);
    assertEquals(
        List.of(new Result(plain, null, 0), new Result(nested, "default", 1)),
        action.namespace(Namespace.of("shop")));

    catalog.createTable(broken, SCHEMA, SPEC, encrypted());
    stock(type).loadTable(broken).updateProperties().remove("encryption.key-id").commit();
    EncryptedKey old = keks(last).get(0);
    IllegalStateException failure =
        assertThrows(IllegalStateException.class, () -> action.namespace(Namespace.of("shop")));
    assertSays("1 failed and 2 succeeded", failure);
    assertSays("shop.broken: ", failure);
    assertSays("encryption.key-id is missing", failure.getSuppressed()[0]);
    assertNotEquals(old.encryptedKeyMetadata(), keks(last).get(0).encryptedKeyMetadata());

    assertRefused("does not exist", () -> action.namespace(Namespace.of("shpo")));
    assertRefused("does not exist", () -> action.table(ORDERS));
    assertRefused("no keys", () -> action.table(TableIdentifier.parse("shop.plain.files")));
  }
}
