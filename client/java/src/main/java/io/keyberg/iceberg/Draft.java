package io.keyberg.iceberg;

import java.util.Map;
import java.util.Objects;
import org.apache.iceberg.BaseMetastoreTableOperations;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.common.DynMethods;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.LocationProvider;

/**
 * Changes to a table that stay in memory until they are published, as one commit. Unlike a
 * transaction it may set the key id, and is never applied again to a table that has moved on.
 */
final class Draft implements TableOperations {
  private static final String HIVE = "org.apache.iceberg.hive.HiveTableOperations";

  private final EncryptingCatalog catalog;
  private final TableIdentifier identifier;
  private final String name;
  private final TableOperations stored;
  private final TableMetadata base;
  private TableMetadata metadata;

  /** Begins with the table as the catalog has it now. */
  Draft(EncryptingCatalog catalog, TableIdentifier identifier) {
    catalog.invalidateTable(identifier);
    Table loaded =
        TableName.using(
            catalog.inner().nameOf(identifier), () -> catalog.delegate().loadTable(identifier));
    if (!(loaded instanceof BaseTable table)) {
      throw new IllegalArgumentException(
          "keyberg: " + identifier + " has no files of its own; name the table that it describes");
    }
    this.catalog = catalog;
    this.identifier = identifier;
    name = table.name();
    stored = table.operations();
    base = stored.current();
    metadata = base;
  }

  TableMetadata base() {
    return base;
  }

  String name() {
    return name;
  }

  boolean isChanged() {
    return metadata != base;
  }

  /** Changes the draft without any check. */
  void set(TableMetadata next) {
    metadata = next;
  }

  /** Returns the draft as a table that encrypts, and whose commits change only the draft. */
  BaseTable table() {
    return new BaseTable(catalog.inner().wrap(this, identifier, name), name);
  }

  /**
   * Commits the draft, which must not be changed afterwards.
   *
   * @throws CommitFailedException if another commit came first
   */
  void publish() {
    TableSettings.checkChange(
        base.properties(), metadata.properties(), catalog.inner().canEncryptMetadata());
    try {
      if (isHive() && !Objects.equals(TableKeys.keyId(base), TableKeys.keyId(metadata))) {
        publishKeyIdToHive();
      } else {
        TableName.using(catalog.inner().nameOf(identifier), () -> stored.commit(base, metadata));
      }
    } catch (CommitFailedException e) {
      deleteUnusedLists();
      throw e;
    }
  }

  /** A request that was sent twice can conflict with itself, so the commit may have succeeded. */
  private void deleteUnusedLists() {
    TableMetadata now = stored.refresh();
    metadata.snapshots().stream()
        .filter(snapshot -> base.snapshot(snapshot.snapshotId()) == null)
        .filter(snapshot -> now.snapshot(snapshot.snapshotId()) == null)
        .forEach(snapshot -> stored.io().deleteFile(snapshot.manifestListLocation()));
  }

  private boolean isHive() {
    for (Class<?> type = stored.getClass(); type != null; type = type.getSuperclass()) {
      if (type.getName().equals(HIVE)) {
        return true;
      }
    }
    return false;
  }

  /**
   * Hive's operations refuse a key id that the commit's base lacks, so this shows them a base that
   * has it. The rest is their ordinary commit: under the table's lock, and only if the metadata
   * location is still the base's, one call sets the location, the key id and the hash. The public
   * method accepts no base but its own object, so this calls the protected one behind it.
   */
  private void publishKeyIdToHive() {
    TableMetadata shown =
        TableMetadata.buildFrom(base)
            .setProperties(Map.of(TableSettings.KEY_ID, TableKeys.keyId(metadata)))
            .discardChanges()
            .withMetadataLocation(base.metadataFileLocation())
            .build();
    DynMethods.builder("doCommit")
        .hiddenImpl(BaseMetastoreTableOperations.class, TableMetadata.class, TableMetadata.class)
        .build(stored)
        .invoke(shown, metadata);
  }

  @Override
  public TableMetadata current() {
    return metadata;
  }

  @Override
  public TableMetadata refresh() {
    return metadata;
  }

  @Override
  public void commit(TableMetadata previous, TableMetadata next) {
    metadata = next;
  }

  @Override
  public FileIO io() {
    return stored.io();
  }

  @Override
  public String metadataFileLocation(String fileName) {
    return stored.metadataFileLocation(fileName);
  }

  @Override
  public LocationProvider locationProvider() {
    return TableSettings.locations(base, stored);
  }
}
