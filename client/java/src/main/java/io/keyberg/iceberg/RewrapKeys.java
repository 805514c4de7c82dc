package io.keyberg.iceberg;

import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.encryption.BaseEncryptedKey;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.exceptions.CommitFailedException;

/**
 * Puts tables' key-encryption keys under the newest version of their master key, which also moves
 * them off a route's {@code previous} provider. That is one metadata commit for each table, and
 * writers may go on meanwhile. The keys themselves stay the same, so this does not cure a leak.
 */
public final class RewrapKeys {
  /**
   * What happened to one table.
   *
   * @param keyId names the master key, and is null for a plain table, which was skipped
   * @param rewrappedKeys counts the table's key-encryption keys
   */
  public record Result(TableIdentifier table, String keyId, int rewrappedKeys) {}

  private final EncryptingCatalog catalog;

  /** Takes a catalog that has been initialized. */
  public RewrapKeys(EncryptingCatalog catalog) {
    this.catalog = catalog;
  }

  /** Rewraps one table's keys, and returns once a fresh load of the table has shown them. */
  public Result table(TableIdentifier table) {
    Map<ByteBuffer, ByteBuffer> rewrapped = new HashMap<>();
    return Commits.retry(() -> attempt(table, rewrapped));
  }

  /**
   * Rewraps the keys of each table in a namespace, and in the namespaces inside it.
   *
   * @throws IllegalStateException if any table failed, after all the others are done
   */
  public List<Result> namespace(Namespace namespace) {
    return EachTable.in(catalog, namespace, this::table);
  }

  /**
   * Commits once. {@code rewrapped} keeps the daemon's answers, so that a retry is quick enough to
   * get in between the commits of busy writers.
   */
  private Result attempt(TableIdentifier table, Map<ByteBuffer, ByteBuffer> rewrapped) {
    TableOperations operations = loadAfresh(table);
    TableMetadata base = operations.current();
    // This refuses a table that has lost its key id, which must not pass for a plain one.
    operations.encryption();
    List<EncryptedKey> before = TableKeys.keks(base.encryptionKeys());
    if (!before.isEmpty()) {
      List<EncryptedKey> after = before.stream().map(kek -> rewrap(table, kek, rewrapped)).toList();
      TableMetadata next = base;
      for (EncryptedKey kek : after) {
        next = TableKeys.replace(next, kek);
      }
      operations.commit(base, next);
      confirm(table, before, after);
    }
    return new Result(table, TableKeys.keyId(base), before.size());
  }

  /** The id and the timestamp stay, since the keys below, and racing writers, depend on both. */
  private EncryptedKey rewrap(
      TableIdentifier table, EncryptedKey kek, Map<ByteBuffer, ByteBuffer> rewrapped) {
    ByteBuffer wrapped =
        rewrapped.computeIfAbsent(
            kek.encryptedKeyMetadata(),
            old -> catalog.inner().kms(table).rewrap(old, kek.encryptedById()));
    return new BaseEncryptedKey(kek.keyId(), wrapped, kek.encryptedById(), kek.properties());
  }

  private void confirm(TableIdentifier table, List<EncryptedKey> before, List<EncryptedKey> after) {
    List<EncryptedKey> stored = TableKeys.keks(loadAfresh(table).current().encryptionKeys());
    for (EncryptedKey kek : before) {
      if (stored.stream().noneMatch(other -> other.keyId().equals(kek.keyId()))) {
        throw new IllegalStateException(
            ("keyberg: %s lacks its key %s after the rewrap; unless the table was replaced"
                    + " meanwhile, its catalog lost the key: register the previous metadata.json")
                .formatted(table, kek.keyId()));
      }
    }
    for (EncryptedKey kek : stored) {
      if (contains(after, kek)) {
        continue;
      }
      if (contains(before, kek)) {
        throw new IllegalStateException(
            ("keyberg: the catalog accepted the rewrap of %s, but still has the old wrapped key;"
                    + " either it cannot replace a key, or a REPLACE through another catalog class"
                    + " undid the commit; keep the old version of the master key")
                .formatted(table));
      }
      // Nothing tells whether another's key was wrapped before or after the rotation.
      throw new CommitFailedException("keyberg: another commit changed the keys of %s", table);
    }
  }

  private static boolean contains(List<EncryptedKey> keks, EncryptedKey kek) {
    return keks.stream().anyMatch(other -> TableKeys.isSame(kek, other));
  }

  private TableOperations loadAfresh(TableIdentifier table) {
    catalog.invalidateTable(table);
    if (catalog.loadTable(table) instanceof BaseTable base) {
      return base.operations();
    }
    throw new IllegalArgumentException(
        "keyberg: " + table + " has no keys of its own; name the table that it describes");
  }
}
