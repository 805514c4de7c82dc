package io.keyberg.iceberg;

import com.google.common.base.Throwables;
import com.google.common.collect.Iterables;
import io.keyberg.iceberg.EncryptTable.Result;
import io.keyberg.iceberg.EncryptTable.Rewriter;
import io.keyberg.iceberg.EncryptTable.Status;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Predicate;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.RewriteFiles;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.SnapshotRef;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.io.CloseableIterable;

/**
 * One call of {@link EncryptTable} on one table. A first commit gives the table its keys and the
 * property {@code keyberg.encrypting}. Then come the rewrites. A last commit removes the property,
 * on condition that no branch needs an exposed file. All that a later call must know is in the
 * table, and each commit leaves the same rows.
 */
final class EncryptionRun {
  /** Each round after the first repeats only what has conflicted with another writer. */
  private static final int ROUNDS = 10;

  private final EncryptingCatalog catalog;
  private final TableIdentifier identifier;
  private final Rewriter rewriter;
  // With this, a commit's retry reads only new manifests, and so can get in between busy writers.
  private final Map<String, Long> cache = new HashMap<>();

  private TableMetadata started;
  private long boundary;
  private long rewrittenFiles;
  private int removedStatistics;

  EncryptionRun(EncryptingCatalog catalog, TableIdentifier identifier, Rewriter rewriter) {
    this.catalog = catalog;
    this.identifier = identifier;
    this.rewriter = rewriter;
  }

  Result run(EncryptionStart start) {
    Status status = Commits.retry(() -> start(start));
    if (status != Status.UNCHANGED) {
      rewriteAndFinish();
    }
    EncryptTable.Remains remains = new Exposure(load(), cache).remains();
    return new Result(
        identifier, status, TableKeys.keyId(started), rewrittenFiles, removedStatistics, remains);
  }

  private Draft load() {
    return new Draft(catalog, identifier);
  }

  private Status start(EncryptionStart start) {
    Draft draft = load();
    Status found = start.draft(draft, cache);
    boundary = new Exposure(draft, cache).boundary();
    if (draft.isChanged()) {
      // A REST server checks no writer's properties, but it does check the head of its branch. So
      // these empty snapshots fail every commit that was prepared without the new keys.
      Table table = draft.table();
      branches(draft.base()).forEach(branch -> table.newFastAppend().toBranch(branch).commit());
      draft.publish();
    }
    started = draft.current();
    return found;
  }

  private static Set<String> branches(TableMetadata metadata) {
    Set<String> branches = new TreeSet<>(Set.of(SnapshotRef.MAIN_BRANCH));
    metadata.refs().keySet().stream()
        .filter(name -> metadata.ref(name).isBranch())
        .forEach(branches::add);
    return branches;
  }

  private void rewriteAndFinish() {
    RuntimeException conflict = null;
    for (int round = 0; round < ROUNDS; round++) {
      for (String branch : exposure(load()).branches()) {
        try {
          rewriteData(branch);
          dropDeletes(branch);
        } catch (RuntimeException e) {
          if (!isConflict(e)) {
            throw e;
          }
          conflict = e;
        }
      }
      if (Commits.retry(this::finish)) {
        return;
      }
    }
    throw new IllegalStateException(
        ("keyberg: %s still has files to rewrite after %d rounds; pause the jobs that change its"
                + " rows, and call encrypt_table again, which keeps the work that is done")
            .formatted(identifier, ROUNDS),
        conflict);
  }

  private static boolean isConflict(RuntimeException failure) {
    return Throwables.getCausalChain(failure).stream()
        .anyMatch(e -> e instanceof ValidationException || e instanceof CommitFailedException);
  }

  /** Fails if the work so far has been undone, since doing it again would meet the same end. */
  private Exposure exposure(Draft draft) {
    TableMetadata now = draft.base();
    Exposure exposure = new Exposure(draft, cache);
    if (!Objects.equals(now.uuid(), started.uuid())
        || !hasSame(now, TableSettings.KEY_ID)
        || !hasSame(now, TableSettings.REKEYED_AT)
        || exposure.boundary() > boundary) {
      throw new IllegalStateException(
          ("keyberg: meanwhile, another job has replaced %s, changed its keys or written under its"
                  + " old key; stop the writers that do not use keyberg's catalog, and call"
                  + " encrypt_table again")
              .formatted(identifier));
    }
    return exposure;
  }

  private boolean hasSame(TableMetadata now, String property) {
    return Objects.equals(now.properties().get(property), started.properties().get(property));
  }

  /** The exposed data and delete files at the head of a branch. */
  private record Head(long snapshotId, Set<String> locations, List<DeleteFile> deletes)
      implements Predicate<FileScanTask> {

    /** A data file is rewritten for an exposed delete file too, which then applies to nothing. */
    @Override
    public boolean test(FileScanTask task) {
      return locations.contains(task.file().location())
          || task.deletes().stream().anyMatch(file -> locations.contains(file.location()));
    }
  }

  private Head head(String branch) {
    Draft draft = load();
    SnapshotRef ref = draft.base().ref(branch);
    ValidationException.check(ref != null, "keyberg: the branch %s was dropped", branch);
    Snapshot snapshot = draft.base().snapshot(ref.snapshotId());
    Head head = new Head(ref.snapshotId(), new HashSet<>(), new ArrayList<>());
    exposure(draft)
        .forEachFile(
            snapshot,
            file -> {
              head.locations().add(file.location());
              if (file instanceof DeleteFile delete) {
                head.deletes().add(delete.copyWithoutStats());
              }
            });
    return head;
  }

  private BaseTable table() {
    return (BaseTable) catalog.loadTable(identifier);
  }

  private void rewriteData(String branch) {
    Head head = head(branch);
    BaseTable table = table();
    if (hasDataToRewrite(table, head)) {
      rewrittenFiles += rewriter.rewrite(new SelectedFiles(table, head), branch);
    }
  }

  private static boolean hasDataToRewrite(Table table, Head head) {
    try (CloseableIterable<FileScanTask> tasks =
        table.newScan().useSnapshot(head.snapshotId()).planFiles()) {
      return Iterables.any(tasks, head::test);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Drops the exposed delete files, once they apply to no data file. */
  private void dropDeletes(String branch) {
    Head head = head(branch);
    Table table = table();
    if (head.deletes().isEmpty() || hasDataToRewrite(table, head)) {
      return;
    }
    RewriteFiles drop = table.newRewrite().toBranch(branch);
    head.deletes().forEach(drop::deleteFile);
    // After a rollback they would apply again, and to drop them would bring back deleted rows.
    drop.validateWith(
        ancestors -> Iterables.any(ancestors, each -> each.snapshotId() == head.snapshotId()));
    drop.commit();
  }

  /** Reports false, and changes nothing, if a branch still needs an exposed file. */
  private boolean finish() {
    Draft draft = load();
    Exposure before = exposure(draft);
    for (String branch : before.branches()) {
      if (before.hasFiles(draft.base().snapshot(draft.base().ref(branch).snapshotId()))) {
        return false;
      }
    }
    // An append leaves out the manifests that name only removed files. Besides, Iceberg's Java API
    // deletes a removed file only when the snapshot that removed it expires, which a head cannot.
    Table table = draft.table();
    branches(draft.base()).forEach(branch -> table.newAppend().toBranch(branch).commit());
    Set<String> statistics = before.statistics();
    draft.set(finished(draft.current(), statistics));
    draft.publish();
    removedStatistics = statistics.size();
    if (draft.current().propertyAsBoolean(TableProperties.GC_ENABLED, true)) {
      statistics.forEach(draft.io()::deleteFile);
    }
    return true;
  }

  private static TableMetadata finished(TableMetadata metadata, Set<String> statistics) {
    TableMetadata.Builder next = TableMetadata.buildFrom(metadata);
    metadata.statisticsFiles().stream()
        .filter(file -> statistics.contains(file.path()))
        .forEach(file -> next.removeStatistics(file.snapshotId()));
    metadata.partitionStatisticsFiles().stream()
        .filter(file -> statistics.contains(file.path()))
        .forEach(file -> next.removePartitionStatistics(file.snapshotId()));
    // On Hive the two differ: an explicit true lets Hive's own DROP TABLE delete the files.
    String gcWas = metadata.property(TableSettings.GC_WAS, "");
    if (gcWas.equals("true")) {
      next.setProperties(Map.of(TableProperties.GC_ENABLED, "true"));
    } else if (gcWas.equals("unset")) {
      next.removeProperties(Set.of(TableProperties.GC_ENABLED));
    }
    return next.removeProperties(Set.of(TableSettings.ENCRYPTING, TableSettings.GC_WAS)).build();
  }
}
