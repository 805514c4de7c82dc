package io.keyberg.iceberg;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.GenericBlobMetadata;
import org.apache.iceberg.GenericStatisticsFile;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.PartitionStatisticsFile;
import org.apache.iceberg.PartitionStatsHandler;
import org.apache.iceberg.StatisticsFile;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadataParser;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.NotFoundException;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.puffin.Blob;
import org.apache.iceberg.puffin.Puffin;
import org.apache.iceberg.puffin.PuffinReader;
import org.apache.iceberg.puffin.PuffinWriter;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests the two kinds of file that keyberg, and not Iceberg, encrypts. */
class TableFilesIT extends CatalogCase {
  private static final Map<String, String> HIDDEN = encrypted("keyberg.encrypt-metadata", "true");
  private static final Path GOLDEN =
      Path.of("../../internal/testing/tabletest/testdata").toAbsolutePath().normalize();
  private static final String GOLDEN_WAREHOUSE = "file:" + GOLDEN.resolve("warehouse");

  private static StatisticsFile writeStatistics(Table table, String name) throws IOException {
    String path = ((HasTableOperations) table).operations().metadataFileLocation(name);
    long snapshot = table.currentSnapshot().snapshotId();
    try (PuffinWriter writer = Puffin.write(table.io().newOutputFile(path)).build()) {
      writer.add(
          new Blob("a-sketch", List.of(2), snapshot, 1, ByteBuffer.wrap(MARKER.getBytes(UTF_8))));
      writer.finish();
      return new GenericStatisticsFile(
          snapshot,
          path,
          writer.fileSize(),
          writer.footerSize(),
          GenericBlobMetadata.from(writer.writtenBlobsMetadata()));
    }
  }

  private static String readStatistics(Table table, String path) throws IOException {
    try (PuffinReader reader = Puffin.read(table.io().newInputFile(path)).build()) {
      ByteBuffer blob = reader.readAll(reader.fileMetadata().blobs()).iterator().next().second();
      return UTF_8.decode(blob).toString();
    }
  }

  @Test
  void statisticsAreEncrypted() throws Exception {
    Table table = create(encrypting("jdbc"), encrypted());
    for (int id = 0; id < 2; id++) {
      append(table, id);
      PartitionStatisticsFile partitions = PartitionStatsHandler.computeAndWriteStatsFile(table);
      table.updatePartitionStatistics().setPartitionStatistics(partitions).commit();
    }
    StatisticsFile statistics = writeStatistics(table, "1.stats");
    table.updateStatistics().setStatistics(statistics).commit();
    assertEquals(List.of(), filesWith(MARKER));

    Table fresh = encrypting("jdbc").loadTable(ORDERS);
    assertEquals(MARKER, readStatistics(fresh, statistics.path()));
    assertEquals(2, fresh.newPartitionStatisticsScan().scan().iterator().next().dataRecordCount());

    Path moved = local(statistics.path()).resolveSibling("2.stats");
    Files.copy(local(statistics.path()), moved);
    assertRefused("another name", () -> readStatistics(fresh, moved.toString()));
    StatisticsFile plain = writeStatistics(table, "oddly.named");
    assertRefused("plaintext file", () -> table.updateStatistics().setStatistics(plain).commit());
  }

  @ParameterizedTest
  @CsvSource({"jdbc,none", "jdbc,gzip", "hadoop,none", "hadoop,gzip"})
  void metadataIsEncrypted(String type, String codec) throws Exception {
    Table table =
        create(
            encrypting(type),
            encrypted(
                "keyberg.encrypt-metadata", "TRUE", "write.metadata.compression-codec", codec));
    append(table, 1);
    append(table, 2);
    assertEquals(List.of(1, 2), ids(encrypting(type).loadTable(ORDERS)));
    assertEquals(List.of(), filesWith("customer"));
    assertEquals(3, filesWith("KBRGMET").size());
    String listKey = table.currentSnapshot().keyId();
    assertEquals(List.of(), filesWith(listKey));
  }

  @Test
  void aRenameDoesNoHarmAndThePropertyCanChange() throws Exception {
    EncryptingCatalog catalog = encrypting("jdbc");
    append(create(catalog, encrypted()), 1);
    catalog.loadTable(ORDERS).updateProperties().set("keyberg.encrypt-metadata", "true").commit();
    TableIdentifier renamed = TableIdentifier.of("shop", "renamed");
    catalog.renameTable(ORDERS, renamed);
    Table table = catalog.loadTable(renamed);
    assertEquals(List.of(1), ids(table));
    assertEquals(1, filesWith("KBRGMET").size());

    table.updateProperties().remove("keyberg.encrypt-metadata").commit();
    assertEquals(List.of(1), ids(table));
    assertEquals(table.schema().asStruct(), stock("jdbc").loadTable(renamed).schema().asStruct());
  }

  @Test
  void everyChangeToTheMetadataIsCaught() throws Exception {
    EncryptingCatalog catalog = encrypting("jdbc");
    Table table = create(catalog, HIDDEN);
    Path file = local(metadata(table).metadataFileLocation());
    byte[] stored = Files.readAllBytes(file);
    for (int at = 0; at < stored.length; at += at < 600 ? 1 : 50) {
      byte[] changed = stored.clone();
      changed[at] ^= 1;
      overwrite(file, changed);
      assertThrows(NotFoundException.class, () -> catalog.loadTable(ORDERS), "changed at " + at);
      overwrite(file, Arrays.copyOf(stored, at));
      assertThrows(NotFoundException.class, () -> catalog.loadTable(ORDERS), "cut at " + at);
    }
    overwrite(file, TableMetadataParser.toJson(metadata(table)).getBytes(UTF_8));
    assertRefused("it is plaintext", () -> catalog.loadTable(ORDERS));
  }

  @Test
  void anOpenTableRefusesMetadataThatTurnsPlain() throws Exception {
    Table open = create(encrypting("jdbc"), HIDDEN);
    Table other = encrypting("jdbc").loadTable(ORDERS);
    other.updateProperties().remove("keyberg.encrypt-metadata").commit();
    assertRefused("now is not", () -> append(open, 1));
  }

  /**
   * This class is public so that Iceberg can load it. It reads the golden table where that lies.
   */
  public static final class RelocatingFileIO extends HadoopFileIO {
    private static final long serialVersionUID = 1L;

    @Override
    public InputFile newInputFile(String path) {
      return super.newInputFile(path.replaceFirst("^file:/tmp/warehouse/", GOLDEN_WAREHOUSE + "/"));
    }

    @Override
    public InputFile newInputFile(String path, long length) {
      return newInputFile(path);
    }
  }

  /** The catalog wrote this table once, and every later version must read it. */
  @Test
  void theGoldenTableOpens() throws Exception {
    daemon.kill();
    Files.write(daemon.file("keyring.json"), Files.readAllBytes(GOLDEN.resolve("keyring.json")));
    daemon.start();
    Map<String, String> settings =
        daemon.settings(
            "keyberg.catalog-type",
            "hadoop",
            "warehouse",
            GOLDEN_WAREHOUSE,
            "io-impl",
            RelocatingFileIO.class.getName());
    try (EncryptingCatalog catalog =
        (EncryptingCatalog)
            CatalogUtil.loadCatalog(
                EncryptingCatalog.class.getName(), "lake", settings, new Configuration())) {
      Table table = catalog.loadTable(TableIdentifier.of("shop", "cards"));
      assertEquals(List.of(1, 2), ids(table));
      assertEquals("ann and bob", readStatistics(table, table.statisticsFiles().get(0).path()));
      assertEquals(
          1, table.newPartitionStatisticsScan().scan().iterator().next().dataRecordCount());
    }
  }

  /** These files were written once, and must open in every later version. */
  @Test
  void theGoldenFilesOpen() throws Exception {
    Path golden = Path.of("../../internal/format/tablefile/testdata");
    byte[] kek = "a golden key 128".getBytes(UTF_8);
    for (String name : List.of("v1.metadata.json", "v1.stats")) {
      byte[] content = TableFile.decrypt(Files.readAllBytes(golden.resolve(name)), kek);
      assertTrue(Arrays.equals(Files.readAllBytes(golden.resolve(name + ".plain")), content), name);
    }
  }
}
