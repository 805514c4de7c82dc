package io.keyberg.iceberg;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.keyberg.iceberg.EncryptTable.Result;
import io.keyberg.iceberg.EncryptTable.Status;
import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.NullSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Encrypts and repairs tables. */
class EncryptIT extends EncryptCase {
  private Table load() {
    return encrypting("jdbc").loadTable(ORDERS);
  }

  @ParameterizedTest
  @ValueSource(strings = {"jdbc", "hadoop"})
  void encryptsEveryBranchAndKeepsTheHistory(String type) throws IOException {
    Table before = create(stock(type), plain(2));
    fill(before);
    before.manageSnapshots().createTag("old", before.currentSnapshot().snapshotId()).commit();
    before.updateSpec().removeField("customer").commit();

    Result result = action(type).table(ORDERS);

    assertEquals(Status.ENCRYPTED, result.status());
    assertEquals(6, result.rewrittenFiles());
    assertEquals(1, result.removedStatistics());
    assertEquals(List.of("old"), result.remains().tags());
    Table table = encrypting(type).loadTable(ORDERS);
    assertEquals(before.uuid(), table.uuid());
    assertEquals(before.location(), table.location());
    assertFilled(table);
    assertEquals(List.of(3, 4), ids(table, "old"));
    table.manageSnapshots().removeTag("old").commit();
    assertSecretAfterExpiry(table);
    assertFilled(table);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void countsThePlaintextThatRemains(int version) throws IOException {
    Table before = create(stock("jdbc"), plain(version));
    append(before, 1);
    append(before, 2);
    long bytes = 0;
    for (Path file : files()) {
      bytes += file.toString().matches(".*\\.(avro|parquet)") ? Files.size(file) : 0;
    }

    Result result = action("jdbc").table(ORDERS);

    assertEquals(6, result.remains().files());
    assertEquals(bytes, result.remains().bytes());
    // Until the snapshots are expired, a repeated call only reports.
    assertEquals(Status.UNCHANGED, action("jdbc").table(ORDERS).status());
    assertEquals(3, metadata(load()).formatVersion());
    assertSecretAfterExpiry(load());
    assertEquals(List.of(1, 2), ids(load()));
    Result report = action("jdbc").rekeyBefore(Instant.EPOCH).table(ORDERS);
    assertEquals(new EncryptTable.Remains(0, 0, List.of(), List.of(), false), report.remains());
  }

  @Test
  void replacesUnsafeSettings() throws IOException {
    Table before = create(stock("jdbc"), Map.of("write.summary.partition-limit", "10"));
    append(before, 1);
    before
        .updateProperties()
        .set("write.format.default", "ORC")
        .set("write.object-storage.partitioned-paths", "true")
        .commit();

    assertTrue(action("jdbc").table(ORDERS).remains().partitionsInMetadata());

    Table table = load();
    assertEquals("parquet", table.properties().get("write.format.default"));
    expire(table);
    table
        .updateProperties()
        .set("write.metadata.previous-versions-max", "1")
        .set("write.metadata.delete-after-commit.enabled", "true")
        .commit();
    assertEquals(List.of(), filesWith(MARKER));
  }

  @Test
  void changesNothingWithoutAKeyThatWorks() throws Exception {
    append(create(stock("jdbc"), plain(2)), 1);
    List<Path> files = files();

    assertRefused("absent", () -> action("jdbc").keyId("absent").table(ORDERS));
    assertRefused("name a master key", () -> action("jdbc").keyId(null).table(ORDERS));
    assertRefused("is empty", () -> action("jdbc").keyId(" "));
    assertRefused("future", () -> action("jdbc").rekeyBefore(Instant.MAX));
    assertRefused(
        "no files", () -> action("jdbc").table(TableIdentifier.parse("shop.orders.refs")));

    assertEquals(files, files());
  }

  @Test
  void keepsTheRowsOfRacingWriters() throws IOException {
    Table before = create(encrypting("jdbc"), plain(2));
    DataFile first = write(before, 1);
    DataFile second = write(before, 2);
    before.newAppend().appendFile(first).appendFile(second).appendFile(write(before, 3)).commit();
    DataFile late = write(before, 9);
    rewriter.beforeCommit =
        () -> {
          rewriter.beforeCommit = () -> {};
          assertRefused("plaintext", () -> before.newAppend().appendFile(late).commit());
          before.io().deleteFile(late.location());
          append(load(), 4);
          deleteById(load(), first, 1);
          load().newDelete().deleteFile(second).commit();
        };

    action("jdbc").table(ORDERS);

    assertSecretAfterExpiry(load());
    assertEquals(List.of(3, 4), ids(load(), "main"));
  }

  @Test
  void startsAgainAfterARollback() throws IOException {
    Table before = create(stock("jdbc"), plain(2));
    fill(before);
    long withAllRows = before.snapshot(before.currentSnapshot().parentId()).parentId();
    int[] commits = {0};
    rewriter.beforeCommit =
        () -> {
          if (++commits[0] == 6) {
            load().manageSnapshots().rollbackTo(withAllRows).commit();
          }
        };

    action("jdbc").table(ORDERS);

    assertSecretAfterExpiry(load());
    assertEquals(List.of(1, 2, 3, 4), ids(load()));
  }

  @Test
  void expiryKeepsThePlaintextThatAnEncryptedSnapshotNeeds() throws IOException {
    append(create(stock("jdbc"), plain(3)), 1);
    setKeyIdUnchecked("default");
    append(load(), 2);

    expire(load());

    assertEquals(List.of(1, 2), ids(load()));
  }

  @Test
  void expiryDeletesNothingWithoutTheKey() throws IOException {
    append(create(stock("jdbc"), plain(3)), 1);
    setKeyIdUnchecked("default");
    append(load(), 2);
    List<Path> before = files();

    expire(
        encrypting(
                "jdbc",
                "keyberg.address",
                "unix://" + daemon.file("none.sock"),
                "keyberg.wait",
                "0")
            .loadTable(ORDERS));

    assertTrue(files().containsAll(before));
    assertEquals(List.of(1, 2), ids(load()));
  }

  @Test
  void saysWhenItCannotFinish() throws IOException {
    append(create(stock("jdbc"), plain(2)), 1);
    EncryptTable idle = new EncryptTable(encrypting("jdbc"), (table, branch) -> 0).keyId("default");

    assertRefused("still has files to rewrite", () -> idle.table(ORDERS));

    assertRefused("GC is disabled", () -> expire(stock("jdbc").loadTable(ORDERS)));
    assertEquals(Status.RESUMED, action("jdbc").table(ORDERS).status());
    assertSecretAfterExpiry(load());
  }

  @ParameterizedTest
  @ValueSource(strings = {"default", "absent"})
  void repairsPlaintextUnderAKeyId(String keyId) throws IOException {
    fill(create(stock("jdbc"), plain(2)));
    setKeyIdUnchecked(keyId);
    if (keyId.equals("absent")) {
      assertRefused("that table alone", () -> action("jdbc").namespace(Namespace.of("shop")));
    }

    assertEquals(Status.REPAIRED, action("jdbc").table(ORDERS).status());

    assertSecretAfterExpiry(load());
    assertFilled(load());
  }

  @ParameterizedTest
  @NullSource
  @ValueSource(strings = "other")
  void restoresAKeyIdWithoutRewriting(String keyId) throws IOException {
    append(create(encrypting("jdbc"), encrypted()), 1);
    setKeyIdUnchecked(keyId);
    assertRefused("change the id's route", () -> action("jdbc").keyId("other").table(ORDERS));

    Result result = action("jdbc").table(ORDERS);

    assertEquals(Status.REPAIRED, result.status());
    assertEquals(0, result.rewrittenFiles());
    assertEquals(List.of(1), ids(load()));
    assertFalse(load().properties().containsKey("keyberg.rekeyed-at"));
  }

  @Test
  void appliesAndDropsAPlaintextDeleteOfEncryptedRows() throws IOException {
    Table table = create(encrypting("jdbc"), encrypted());
    DataFile first = write(table, 1);
    table.newAppend().appendFile(first).appendFile(write(table, 2)).commit();
    DeleteFile plaintext = writeDelete(unfenced(), first, 1);
    Draft draft = new Draft(encrypting("jdbc"), ORDERS);
    withoutChecks(draft).newRowDelta().addDeletes(plaintext).commit();
    draft.publish();

    Result result = action("jdbc").table(ORDERS);

    assertEquals(Status.REPAIRED, result.status());
    // The delete's bounds spare the other file, which keeps Iceberg from dropping it unasked.
    assertEquals(1, result.rewrittenFiles());
    assertSecretAfterExpiry(load());
    assertFalse(Files.exists(local(plaintext.location())));
    assertEquals(List.of(2), ids(load()));
  }

  /** Returns a table that encrypts its manifests and takes any file, as stock Hive's do. */
  private static Table withoutChecks(Draft draft) {
    TableOperations checked = draft.table().operations();
    InvocationHandler handler =
        (proxy, method, arguments) ->
            method.invoke(method.getName().equals("commit") ? draft : checked, arguments);
    Class<?>[] types = {TableOperations.class};
    Object operations = Proxy.newProxyInstance(types[0].getClassLoader(), types, handler);
    return new BaseTable((TableOperations) operations, "unchecked");
  }

  @Test
  void leavesTheFinishedTablesOfANamespace() throws IOException {
    create(stock("jdbc"), plain(2));
    TableIdentifier cards = TableIdentifier.of("shop", "cards");
    append(encrypting("jdbc").createTable(cards, SCHEMA, SPEC, encrypted()), 1);

    assertEquals(List.of(Status.UNCHANGED, Status.ENCRYPTED), statuses(action("jdbc")));
    assertEquals(List.of(Status.UNCHANGED, Status.UNCHANGED), statuses(action("jdbc")));
    EncryptTable rekey = action("jdbc").rekeyBefore(Instant.now());
    assertEquals(List.of(Status.REKEYED, Status.REKEYED), statuses(rekey));
    assertEquals(List.of(Status.UNCHANGED, Status.UNCHANGED), statuses(rekey));
    assertEquals(List.of(1), ids(encrypting("jdbc").loadTable(cards)));
  }

  private static List<Status> statuses(EncryptTable action) {
    return action.namespace(Namespace.of("shop")).stream().map(Result::status).toList();
  }
}
