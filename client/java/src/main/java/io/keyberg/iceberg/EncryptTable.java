package io.keyberg.iceberg;

import java.time.Instant;
import java.util.List;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;

/**
 * Encrypts existing tables in place, repairs them, or rewrites them under fresh keys. The table
 * reads at every moment. After a failure or a crash, the same call goes on from what is left.
 *
 * <p>It rewrites what the head of each branch needs. Older snapshots stay until they are expired.
 */
public final class EncryptTable {
  /** Rewrites data files. {@code io.keyberg.spark.SparkRewriter} does it as Spark jobs. */
  public interface Rewriter {
    /**
     * Replaces, on a branch, the files that {@code table.newScan()} plans there, with their deletes
     * applied. It may leave some, and is then called again.
     *
     * @return how many files it replaced
     */
    long rewrite(Table table, String branch);
  }

  /** What a call found to do. */
  public enum Status {
    /** The table was plain. */
    ENCRYPTED,
    /** The table had plaintext files, or had lost its key id. */
    REPAIRED,
    /** The table was rewritten under fresh keys. */
    REKEYED,
    /** An earlier call had not finished. */
    RESUMED,
    /** Nothing was written. */
    UNCHANGED
  }

  /**
   * The files that old snapshots still hold in plaintext, or under keys that were replaced.
   *
   * @param tags name some of those snapshots, and so keep them from expiring
   * @param partitionsInMetadata tells that metadata.json shows partition values, in summaries
   */
  public record Remains(
      long files,
      long bytes,
      List<Snapshot> snapshots,
      List<String> tags,
      boolean partitionsInMetadata) {}

  /**
   * What happened to one table.
   *
   * @param rewrittenFiles counts the data files that this call replaced
   * @param removedStatistics counts the statistics files that it removed, and did not compute again
   */
  public record Result(
      TableIdentifier table,
      Status status,
      String keyId,
      long rewrittenFiles,
      int removedStatistics,
      Remains remains) {}

  private final EncryptingCatalog catalog;
  private final Rewriter rewriter;
  private String keyId;
  private Instant rekeyBefore;

  /** Takes a catalog that has been initialized. */
  public EncryptTable(EncryptingCatalog catalog, Rewriter rewriter) {
    this.catalog = catalog;
    this.rewriter = rewriter;
  }

  /**
   * Names the master key. A table that has a key id or keys needs none, and accepts no other. Nor
   * does one for whose name the daemon has one key.
   */
  public EncryptTable keyId(String id) {
    if (id != null && id.isBlank()) {
      throw new IllegalArgumentException("keyberg: key_id is empty; name a master key");
    }
    keyId = id;
    return this;
  }

  /**
   * Rekeys exactly those tables that have written under a key from before this time, unless they
   * were rekeyed since. So a call can be repeated with the same time, and repeats no work.
   */
  public EncryptTable rekeyBefore(Instant time) {
    if (time != null && time.isAfter(Instant.now())) {
      throw new IllegalArgumentException(
          "keyberg: rekey_before is %s, which is in the future; give the time when the leak ended"
              .formatted(time));
    }
    rekeyBefore = time;
    return this;
  }

  /**
   * Encrypts one table. Without {@link #rekeyBefore}, it rekeys the table if an earlier call has
   * left nothing to do or to expire.
   */
  public Result table(TableIdentifier table) {
    return run(table, true);
  }

  /**
   * Encrypts each table in a namespace, and in the namespaces inside it. Without {@link
   * #rekeyBefore}, it leaves encrypted tables as they are.
   *
   * @throws IllegalStateException if any table failed, after all the others are done
   */
  public List<Result> namespace(Namespace namespace) {
    return EachTable.in(catalog, namespace, this::tableOfNamespace);
  }

  /** Does to one table what {@link #namespace} would. */
  public Result tableOfNamespace(TableIdentifier table) {
    return run(table, false);
  }

  private Result run(TableIdentifier table, boolean isNamed) {
    EncryptionStart start =
        new EncryptionStart(
            catalog.inner().kms(table),
            catalog.inner().rule(table),
            catalog.inner().safeDefaults(),
            keyId,
            rekeyBefore,
            isNamed);
    return new EncryptionRun(catalog, table, rewriter).run(start);
  }
}
