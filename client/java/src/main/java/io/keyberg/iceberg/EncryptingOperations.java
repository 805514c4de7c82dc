package io.keyberg.iceberg;

import com.google.common.collect.Iterables;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.MetadataUpdate;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.encryption.EncryptingFileIO;
import org.apache.iceberg.encryption.EncryptionManager;
import org.apache.iceberg.encryption.KeyManagementClient;
import org.apache.iceberg.encryption.PlaintextEncryptionManager;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.LocationProvider;

/**
 * One table's operations, on top of those of the catalog inside. While the metadata has a key id,
 * they encrypt and check each commit. A plain table has them too, since it may gain one.
 */
final class EncryptingOperations implements TableOperations {
  /** What reads and writes the files of one version of the table. */
  private record Access(TableMetadata metadata, EncryptionManager encryption, FileIO io) {}

  private final TableOperations inner;
  private final String name;
  private final KeyManagementClient kms;
  private final KeyRule rule;
  private final OwnKeys ownKeys;
  private final boolean canEncryptMetadata;

  // These are guarded by this object's lock, which is never held during a call to a server.
  private TableMetadata latest;
  private Access latestAccess;
  private String knownKeyId;
  private boolean metadataWasEncrypted;
  // The last expiry removed these, and may yet have to read them to delete their files.
  private List<Snapshot> expired = List.of();

  EncryptingOperations(
      TableOperations inner,
      String name,
      KeyManagementClient kms,
      KeyRule rule,
      OwnKeys ownKeys,
      boolean canEncryptMetadata) {
    this.inner = inner;
    this.name = name;
    this.kms = kms;
    this.rule = rule;
    this.ownKeys = ownKeys;
    this.canEncryptMetadata = canEncryptMetadata;
  }

  KeyManagementClient kms() {
    return kms;
  }

  KeyRule rule() {
    return rule;
  }

  @Override
  public TableMetadata current() {
    return remember(TableName.using(rule.table(), inner::current));
  }

  @Override
  public TableMetadata refresh() {
    TableMetadata refreshed = remember(TableName.using(rule.table(), inner::refresh));
    synchronized (this) {
      // Iceberg's manager would keep its keys for an hour.
      latestAccess = null;
    }
    return refreshed;
  }

  private synchronized TableMetadata remember(TableMetadata metadata) {
    if (metadata != null) {
      latest = metadata;
      knownKeyId = knownKeyId != null ? knownKeyId : TableKeys.keyId(metadata);
      metadataWasEncrypted |= TableSettings.encryptsMetadata(metadata.properties());
    }
    return metadata;
  }

  @Override
  public void commit(TableMetadata base, TableMetadata metadata) {
    TableMetadata prepared = base == metadata ? metadata : prepare(base, metadata);
    if (prepared.changes().stream().anyMatch(MetadataUpdate.AddSnapshot.class::isInstance)) {
      rule.checkWrite(TableKeys.keyId(prepared));
    }
    if (TableKeys.keyId(prepared) != null) {
      CommitCheck check = new CommitCheck(new BaseTable(temp(prepared), name), inner.io());
      prepared.changes().forEach(check::check);
    }
    TableName.using(rule.table(), () -> inner.commit(base, prepared));
    noteExpired(base, prepared);
    synchronized (this) {
      metadataWasEncrypted = TableSettings.encryptsMetadata(prepared.properties());
    }
  }

  private void noteExpired(TableMetadata base, TableMetadata next) {
    if (base == null
        || next.changes().stream().noneMatch(MetadataUpdate.RemoveSnapshots.class::isInstance)) {
      return;
    }
    List<Snapshot> removed =
        base.snapshots().stream().filter(each -> next.snapshot(each.snapshotId()) == null).toList();
    synchronized (this) {
      expired = removed;
    }
  }

  /**
   * Checks what a commit does to the properties, and returns it with the keys that it must have.
   *
   * @param base is null for a new table
   */
  TableMetadata prepare(TableMetadata base, TableMetadata metadata) {
    Map<String, String> before = base == null ? Map.of() : base.properties();
    TableSettings.checkChange(before, metadata.properties(), canEncryptMetadata);
    if (base == null) {
      rule.checkNew(TableKeys.keyId(metadata));
      return TableKeys.withKek(metadata, kms);
    }
    checkStored(base);
    String keyId = TableKeys.keyId(base);
    ValidationException.check(
        keyId != null || TableKeys.keyId(metadata) == null,
        "keyberg: %s exists and is not encrypted; to encrypt it, call system.encrypt_table",
        name);
    ValidationException.check(
        Objects.equals(keyId, TableKeys.keyId(metadata)),
        "keyberg: %s is encrypted under the key id \"%s\", which cannot be changed or removed; to"
            + " use another master key, change the id's route in the daemon and call"
            + " system.rewrap_keys",
        name,
        keyId);
    TableSettings.NEVER_UNDONE.forEach(property -> checkNotUndone(base, metadata, property));
    return ownKeys.forMetadata(TableKeys.withKek(TableKeys.keepKeks(base, metadata), kms));
  }

  /** A REPLACE commits the properties that it began with, whatever has happened since. */
  private void checkNotUndone(TableMetadata base, TableMetadata metadata, String property) {
    ValidationException.check(
        Objects.equals(base.properties().get(property), metadata.properties().get(property))
            || metadata.changes().stream().anyMatch(change -> edits(change, property)),
        "keyberg: %s of %s has changed since this job began to replace the table; run it again",
        property,
        name);
  }

  private static boolean edits(MetadataUpdate change, String property) {
    if (change instanceof MetadataUpdate.SetProperties set) {
      return set.updated().containsKey(property);
    }
    return change instanceof MetadataUpdate.RemoveProperties removal
        && removal.removed().contains(property);
  }

  /**
   * Refuses metadata in which a catalog, or a writer that does not check, has changed the key id.
   */
  private synchronized void checkStored(TableMetadata metadata) {
    if (knownKeyId != null) {
      checkKeyId(metadata, knownKeyId);
    }
    TableKeys.keks(metadata.encryptionKeys())
        .forEach(kek -> checkKeyId(metadata, kek.encryptedById()));
    ValidationException.check(
        !metadataWasEncrypted || TableSettings.encryptsMetadata(metadata.properties()),
        "keyberg: the metadata of %s was encrypted, and now is not; if that was meant, load the"
            + " table again",
        name);
  }

  private void checkKeyId(TableMetadata metadata, String wanted) {
    String keyId = TableKeys.keyId(metadata);
    ValidationException.check(
        Objects.equals(wanted, keyId),
        "keyberg: the keys of %s are under the key id \"%s\", but its %s is %s; to restore that,"
            + " call system.encrypt_table with key_id => '%s'",
        name,
        wanted,
        TableSettings.KEY_ID,
        keyId == null ? "missing" : "\"" + keyId + "\"",
        wanted);
  }

  @Override
  public FileIO io() {
    return access().io();
  }

  @Override
  public EncryptionManager encryption() {
    return access().encryption();
  }

  private Access access() {
    TableMetadata metadata = current();
    FileIO storage = inner.io();
    synchronized (this) {
      if (metadata == null) {
        return new Access(null, PlaintextEncryptionManager.instance(), storage);
      }
      if (latestAccess == null || latestAccess.metadata() != metadata) {
        checkStored(metadata);
        latestAccess = accessTo(metadata, metadata.encryptionKeys(), storage);
      }
      return latestAccess;
    }
  }

  private Access accessTo(TableMetadata metadata, List<EncryptedKey> keys, FileIO storage) {
    String keyId = TableKeys.keyId(metadata);
    if (keyId == null) {
      // Engines treat some classes of FileIO specially, so a plain table gets its own.
      FileIO plain = storage instanceof MetadataFileIO ours ? ours.storage() : storage;
      return new Access(metadata, inner.encryption(), plain);
    }
    KeyManagementClient refreshing = new RefreshingKms(kms, this, TableKeys.keks(keys));
    TableEncryption encryption =
        new TableEncryption(keys, keyId, TableKeys.keyLength(metadata), refreshing, ownKeys);
    // Hive's FileIO holds a manager of its own, which need not travel to the executors.
    FileIO bare =
        storage instanceof EncryptingFileIO
            ? EncryptingFileIO.combine(storage, PlaintextEncryptionManager.instance())
            : storage;
    FileIO auxiliary = new AuxiliaryFileIO(bare, rule.table(), metadata.uuid(), encryption);
    FileIO expiry = new ExpiryFileIO(auxiliary, encryption, () -> snapshotsByList(metadata));
    return new Access(metadata, encryption, EncryptingFileIO.combine(expiry, encryption));
  }

  /** A transaction expires snapshots that the table still has, so those count too. */
  private Map<String, Snapshot> snapshotsByList(TableMetadata metadata) {
    TableMetadata committed;
    List<Snapshot> snapshots;
    synchronized (this) {
      committed = Objects.requireNonNullElse(latest, metadata);
      snapshots = expired;
    }
    Map<String, Snapshot> byList = new HashMap<>();
    Iterables.concat(snapshots, committed.snapshots(), metadata.snapshots())
        .forEach(snapshot -> byList.put(snapshot.manifestListLocation(), snapshot));
    return byList;
  }

  @Override
  public String metadataFileLocation(String fileName) {
    rule.checkWrite(TableKeys.keyId(current()));
    return inner.metadataFileLocation(fileName);
  }

  @Override
  public LocationProvider locationProvider() {
    return new CheckedLocations(
        TableSettings.locations(current(), inner), rule, TableKeys.keyId(current()));
  }

  @Override
  public long newSnapshotId() {
    return inner.newSnapshotId();
  }

  @Override
  public boolean requireStrictCleanup() {
    return inner.requireStrictCleanup();
  }

  @Override
  public TableOperations temp(TableMetadata uncommitted) {
    return new Uncommitted(uncommitted);
  }

  /**
   * The operations inside a transaction. They know the newest committed keys too, because a retry
   * reads other writers' snapshots through them.
   */
  private final class Uncommitted implements TableOperations {
    private final TableMetadata metadata;
    // Only locations come from this. Asked for a FileIO, Hive's would keep an uncommitted key id.
    private final TableOperations locations;
    private TableMetadata committed;
    private Access access;

    Uncommitted(TableMetadata metadata) {
      this.metadata = metadata;
      this.locations = inner.temp(metadata);
    }

    private Access access() {
      FileIO storage = inner.io();
      synchronized (EncryptingOperations.this) {
        if (access == null || committed != latest) {
          if (latest != null) {
            checkStored(latest);
          }
          committed = latest;
          access = accessTo(metadata, keys(), storage);
        }
        return access;
      }
    }

    private List<EncryptedKey> keys() {
      Map<String, EncryptedKey> keys = new LinkedHashMap<>();
      metadata.encryptionKeys().forEach(key -> keys.put(key.keyId(), key));
      if (committed != null) {
        committed.encryptionKeys().forEach(key -> keys.put(key.keyId(), key));
      }
      return List.copyOf(keys.values());
    }

    @Override
    public TableMetadata current() {
      return metadata;
    }

    @Override
    public TableMetadata refresh() {
      throw new UnsupportedOperationException("Cannot refresh temporary table operations");
    }

    @Override
    public void commit(TableMetadata base, TableMetadata next) {
      throw new UnsupportedOperationException("Cannot commit temporary table operations");
    }

    @Override
    public FileIO io() {
      return access().io();
    }

    @Override
    public EncryptionManager encryption() {
      return access().encryption();
    }

    @Override
    public String metadataFileLocation(String fileName) {
      rule.checkWrite(TableKeys.keyId(metadata));
      return locations.metadataFileLocation(fileName);
    }

    @Override
    public LocationProvider locationProvider() {
      return new CheckedLocations(
          TableSettings.locations(metadata, locations), rule, TableKeys.keyId(metadata));
    }

    @Override
    public long newSnapshotId() {
      return locations.newSnapshotId();
    }
  }
}
