package io.keyberg.iceberg;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.PartitionStatsHandler;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.EqualityDeleteWriter;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.deletes.PositionDeleteWriter;
import org.apache.iceberg.encryption.EncryptedOutputFile;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.OutputFileFactory;

/** What the tests of {@link EncryptTable} share. */
abstract class EncryptCase extends CatalogCase {
  final LocalRewriter rewriter = new LocalRewriter();

  EncryptTable action(String type) {
    return new EncryptTable(encrypting(type), rewriter).keyId("default");
  }

  /** Returns the properties of a plain table, in whose files no compression hides the marker. */
  static Map<String, String> plain(int version) {
    return Map.of(
        "format-version", Integer.toString(version),
        "write.parquet.compression-codec", "uncompressed",
        "write.manifest.compression-codec", "uncompressed");
  }

  /**
   * Gives a table of format version 2 both kinds of delete file, statistics and a branch. Then main
   * has the rows 3 and 4, and audit has 1 and 2.
   */
  static void fill(Table table) throws IOException {
    DataFile first = write(table, 1);
    table.newAppend().appendFile(first).appendFile(write(table, 2)).commit();
    table.manageSnapshots().createBranch("audit").commit();
    table.newAppend().appendFile(write(table, 3)).appendFile(write(table, 4)).commit();
    deleteFirstRow(table, first);
    deleteById(table, first, 2);
    addStatistics(table);
  }

  static void addStatistics(Table table) throws IOException {
    table
        .updatePartitionStatistics()
        .setPartitionStatistics(PartitionStatsHandler.computeAndWriteStatsFile(table))
        .commit();
  }

  static void deleteFirstRow(Table table, DataFile file) throws IOException {
    PositionDeleteWriter<Record> writer =
        new GenericFileWriterFactory.Builder(table)
            .build()
            .newPositionDeleteWriter(newFile(table, file), table.spec(), file.partition());
    try (writer) {
      writer.write(PositionDelete.<Record>create().set(file.location(), 0));
    }
    table.newRowDelta().addDeletes(writer.toDeleteFile()).commit();
  }

  /** Adds an equality delete to the partition of a file. */
  static void deleteById(Table table, DataFile neighbour, int id) {
    table.newRowDelta().addDeletes(writeDelete(table, neighbour, id)).commit();
  }

  static DeleteFile writeDelete(Table table, DataFile neighbour, int id) {
    EqualityDeleteWriter<Record> writer =
        new GenericFileWriterFactory.Builder(table)
            .equalityFieldIds(new int[] {1})
            .equalityDeleteRowSchema(SCHEMA.select("id"))
            .build()
            .newEqualityDeleteWriter(
                newFile(table, neighbour), table.spec(), neighbour.partition());
    try (writer) {
      writer.write(GenericRecord.create(SCHEMA.select("id")).copy("id", id));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return writer.toDeleteFile();
  }

  private static EncryptedOutputFile newFile(Table table, DataFile neighbour) {
    return OutputFileFactory.builderFor(table, 0, 0)
        .format(FileFormat.PARQUET)
        .operationId(UUID.randomUUID().toString())
        .build()
        .newOutputFile(neighbour.partition());
  }

  static List<Integer> ids(Table table, String ref) throws IOException {
    List<Integer> ids = new ArrayList<>();
    long snapshotId = table.snapshot(ref).snapshotId();
    try (CloseableIterable<FileScanTask> tasks =
        table.newScan().useSnapshot(snapshotId).planFiles()) {
      for (FileScanTask task : tasks) {
        LocalRewriter.read(table, task).forEach(row -> ids.add((Integer) row.getField("id")));
      }
    }
    return ids.stream().sorted().toList();
  }

  static void expire(Table table) {
    table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).commit();
  }

  /** Commits as a writer that checks nothing. A null value removes the property. */
  void setKeyIdUnchecked(String keyId) {
    TableOperations operations =
        ((HasTableOperations) stock("jdbc").loadTable(ORDERS)).operations();
    TableMetadata base = operations.current();
    TableMetadata.Builder next = TableMetadata.buildFrom(base);
    if (keyId == null) {
      next.removeProperties(Set.of("encryption.key-id"));
    } else {
      next.setProperties(Map.of("encryption.key-id", keyId));
    }
    operations.commit(base, next.build());
  }

  /** Checks the rows of a table that {@link #fill} made. */
  static void assertFilled(Table table) throws IOException {
    assertEquals(List.of(3, 4), ids(table, "main"));
    assertEquals(List.of(1, 2), ids(table, "audit"));
  }

  /** Checks that the work is finished, and that expiry leaves no marker. */
  void assertSecretAfterExpiry(Table table) throws IOException {
    assertFalse(table.properties().containsKey("keyberg.encrypting"));
    expire(table);
    assertEquals(List.of(), filesWith(MARKER));
  }
}
