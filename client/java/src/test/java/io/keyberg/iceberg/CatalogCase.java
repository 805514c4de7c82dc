package io.keyberg.iceberg;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.apache.iceberg.types.Types.NestedField.optional;
import static org.junit.jupiter.api.Assertions.assertThrows;

import io.keyberg.DaemonCase;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.types.Types;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.function.Executable;

/** Gives each test a running daemon, and catalogs of the types jdbc and hadoop in its folder. */
abstract class CatalogCase extends DaemonCase {
  static final String MARKER = "TOP-SECRET";
  static final TableIdentifier ORDERS = TableIdentifier.of("shop", "orders");
  static final Schema SCHEMA =
      new Schema(
          optional(1, "id", Types.IntegerType.get()),
          optional(2, "customer", Types.StringType.get()));
  static final PartitionSpec SPEC = PartitionSpec.builderFor(SCHEMA).identity("customer").build();

  private final List<Catalog> opened = new ArrayList<>();

  @BeforeEach
  void startDaemon() throws Exception {
    daemon.start();
  }

  @AfterEach
  void closeCatalogs() throws Exception {
    for (Catalog catalog : opened) {
      ((AutoCloseable) catalog).close();
    }
  }

  Map<String, String> settings(String... more) {
    Map<String, String> settings = daemon.settings(more);
    settings.put("warehouse", "file:" + daemon.file("warehouse"));
    settings.put("uri", "jdbc:sqlite:" + daemon.file("catalog.db"));
    settings.put("jdbc.busy_timeout", "60000");
    settings.put("jdbc.schema-version", "V1");
    return settings;
  }

  private Catalog open(Map<String, String> settings) {
    Catalog catalog = CatalogUtil.buildIcebergCatalog("lake", settings, new Configuration());
    opened.add(catalog);
    return catalog;
  }

  /** Returns a new encrypting catalog. All of one type have the same tables. */
  EncryptingCatalog encrypting(String type, String... more) {
    Map<String, String> settings = settings(more);
    settings.put("catalog-impl", "io.keyberg.iceberg.EncryptingCatalog");
    settings.put("keyberg.catalog-type", type);
    return (EncryptingCatalog) open(settings);
  }

  /** Returns Iceberg's own catalog of those tables, which checks nothing. */
  Catalog stock(String type) {
    return open(settings("type", type));
  }

  /** Removes what keeps Iceberg's own catalog from writing a file, and returns its table. */
  Table unfenced() {
    Table table = stock("jdbc").loadTable(ORDERS);
    table.updateProperties().remove("write.location-provider.impl").commit();
    return table;
  }

  /** Returns the properties of a table under the key "default", with more names and values. */
  static Map<String, String> encrypted(String... more) {
    Map<String, String> properties = new HashMap<>(Map.of("encryption.key-id", "default"));
    for (int i = 0; i < more.length; i += 2) {
      properties.put(more[i], more[i + 1]);
    }
    return properties;
  }

  static Table create(Catalog catalog, Map<String, String> properties) {
    return catalog.createTable(ORDERS, SCHEMA, SPEC, properties);
  }

  static TableMetadata metadata(Table table) {
    return ((HasTableOperations) table).operations().current();
  }

  /** Writes a file with one row, whose partition is the marker. */
  static DataFile write(Table table, int id) {
    Record row = GenericRecord.create(table.schema()).copy("id", id, "customer", MARKER);
    PartitionKey partition = new PartitionKey(table.spec(), table.schema());
    partition.partition(row);
    OutputFileFactory files =
        OutputFileFactory.builderFor(table, 0, 0).operationId(UUID.randomUUID().toString()).build();
    DataWriter<Record> writer =
        new GenericFileWriterFactory.Builder(table)
            .dataFileFormat(FileFormat.PARQUET)
            .build()
            .newDataWriter(files.newOutputFile(partition), table.spec(), partition);
    try (writer) {
      writer.write(row);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return writer.toDataFile();
  }

  static void append(Table table, int id) {
    table.newAppend().appendFile(write(table, id)).commit();
  }

  static List<Integer> ids(Table table) throws IOException {
    List<Integer> ids = new ArrayList<>();
    try (CloseableIterable<Record> rows = IcebergGenerics.read(table).build()) {
      rows.forEach(row -> ids.add((Integer) row.getField("id")));
    }
    return ids.stream().sorted().toList();
  }

  List<Path> files() throws IOException {
    if (!Files.exists(daemon.file("warehouse"))) {
      return List.of();
    }
    try (Stream<Path> paths = Files.walk(daemon.file("warehouse"))) {
      return paths.filter(Files::isRegularFile).toList();
    }
  }

  /** Returns the files that have this text in their path or their content. */
  List<Path> filesWith(String text) throws IOException {
    List<Path> found = new ArrayList<>();
    for (Path file : files()) {
      if (file.toString().contains(text) || Files.readString(file, ISO_8859_1).contains(text)) {
        found.add(file);
      }
    }
    return found;
  }

  static Path local(String location) {
    return Path.of(location.substring("file:".length()));
  }

  /** Replaces a file, without the checksum that Hadoop keeps beside it. */
  static void overwrite(Path file, byte[] content) throws IOException {
    Files.deleteIfExists(file.resolveSibling("." + file.getFileName() + ".crc"));
    Files.write(file, content);
  }

  static void assertRefused(String text, Executable call) {
    assertSays(text, assertThrows(RuntimeException.class, call));
  }
}
