package io.keyberg.iceberg;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.Table;
import org.apache.iceberg.actions.BinPackRewriteFilePlanner;
import org.apache.iceberg.actions.RewriteDataFilesCommitManager;
import org.apache.iceberg.actions.RewriteFileGroup;
import org.apache.iceberg.data.GenericDeleteFilter;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.formats.FormatModelRegistry;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.FanoutDataWriter;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFileFactory;

/**
 * Plans and commits as Spark's action does, but copies the rows itself, one file for each commit.
 */
final class LocalRewriter implements EncryptTable.Rewriter {
  /** This runs between the writing of a file and its commit. */
  Runnable beforeCommit = () -> {};

  @Override
  public long rewrite(Table table, String branch) {
    long start = table.snapshot(branch).snapshotId();
    BinPackRewriteFilePlanner planner =
        new BinPackRewriteFilePlanner(table, Expressions.alwaysTrue(), start, true);
    planner.init(Map.of("rewrite-all", "true", "max-file-group-size-bytes", "1"));
    long rewritten = 0;
    for (RewriteFileGroup group : planner.plan().groups()) {
      group.setOutputFiles(copy(table, group.fileScanTasks()));
      beforeCommit.run();
      new RewriteDataFilesCommitManager(table, start, true, Map.of(), branch)
          .commitOrClean(Set.of(group));
      rewritten += group.inputFileNum();
    }
    return rewritten;
  }

  private static Set<DataFile> copy(Table table, List<FileScanTask> tasks) {
    OutputFileFactory files =
        OutputFileFactory.builderFor(table, 0, 0).operationId(UUID.randomUUID().toString()).build();
    FanoutDataWriter<Record> writer =
        new FanoutDataWriter<>(
            new GenericFileWriterFactory.Builder(table).build(), files, table.io(), Long.MAX_VALUE);
    PartitionKey partition = new PartitionKey(table.spec(), table.schema());
    try (writer) {
      for (FileScanTask task : tasks) {
        for (Record row : read(table, task)) {
          partition.partition(row);
          writer.write(row, table.spec(), partition);
        }
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return Set.copyOf(writer.result().dataFiles());
  }

  static List<Record> read(Table table, FileScanTask task) throws IOException {
    GenericDeleteFilter deletes =
        new GenericDeleteFilter(table.io(), task, table.schema(), table.schema()) {
          // Iceberg's own opens a delete file without its key.
          @Override
          protected InputFile loadInputFile(DeleteFile file) {
            return table.io().newInputFile(file);
          }
        };
    CloseableIterable<Record> stored =
        FormatModelRegistry.readBuilder(
                task.file().format(), Record.class, table.io().newInputFile(task.file()))
            .project(deletes.requiredSchema())
            .build();
    List<Record> rows = new ArrayList<>();
    try (stored) {
      deletes.filter(stored).forEach(rows::add);
    }
    return rows;
  }
}
