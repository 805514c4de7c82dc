package io.keyberg.iceberg;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.junit.jupiter.api.Test;

/** Purges tables that are damaged, half encrypted, or not where their metadata says. */
class PurgeIT extends EncryptCase {
  @Test
  void aHadoopTableTakesItsOwnFolderAndNoOther() throws IOException {
    EncryptingCatalog catalog = encrypting("hadoop");
    Table original = create(catalog, encrypted());
    TableIdentifier copy = TableIdentifier.of("shop", "copy");
    Path folder = daemon.file("warehouse").resolve("shop/copy/metadata");
    Files.createDirectories(folder);
    Files.copy(
        local(metadata(original).metadataFileLocation()), folder.resolve("v1.metadata.json"));
    append(original, 1);

    assertTrue(catalog.dropTable(copy, true));

    assertEquals(List.of(1), ids(catalog.loadTable(ORDERS)));
    assertFalse(Files.exists(folder.getParent()));
  }

  @Test
  void aTableWhoseMetadataIsGoneIsDropped() throws IOException {
    EncryptingCatalog catalog = encrypting("jdbc");
    Files.delete(local(metadata(create(catalog, Map.of())).metadataFileLocation()));

    assertTrue(catalog.dropTable(ORDERS, true));

    assertFalse(catalog.tableExists(ORDERS));
  }

  @Test
  void aTableWhoseMetadataDoesNotOpenStays() {
    create(encrypting("jdbc"), encrypted("keyberg.encrypt-metadata", "true"));
    EncryptingCatalog cutOff =
        encrypting("jdbc", "keyberg.address", "unix:///none", "keyberg.wait", "0");

    assertRefused("cannot open", () -> cutOff.dropTable(ORDERS, true));

    assertEquals(List.of(ORDERS), cutOff.listTables(Namespace.of("shop")));
  }

  @Test
  void aTableThatLostItsKeyIdStays() {
    EncryptingCatalog catalog = encrypting("jdbc");
    append(create(catalog, encrypted()), 1);
    setKeyIdUnchecked(null);

    assertRefused("is missing", () -> catalog.dropTable(ORDERS, true));

    assertTrue(catalog.tableExists(ORDERS));
  }

  @Test
  void aHalfEncryptedTableLeavesNoPlaintextBehind() throws IOException {
    EncryptingCatalog catalog = encrypting("jdbc");
    append(create(catalog, plain(2)), 1);
    EncryptTable.Rewriter failing =
        (table, branch) -> {
          throw new IllegalStateException("killed");
        };
    assertRefused(
        "killed", () -> new EncryptTable(catalog, failing).keyId("default").table(ORDERS));

    assertRefused("set it to true", () -> catalog.dropTable(ORDERS, true));

    catalog.loadTable(ORDERS).updateProperties().set("gc.enabled", "true").commit();
    assertTrue(catalog.dropTable(ORDERS, true));
    assertEquals(List.of(), files());
  }
}
