package io.keyberg.flink;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.keyberg.iceberg.EncryptingCatalog;
import io.keyberg.iceberg.RewrapKeys;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.BooleanSupplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.util.CloseableIterator;
import org.apache.flink.util.ExceptionUtils;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.shaded.org.apache.avro.file.DataFileReader;
import org.apache.iceberg.shaded.org.apache.avro.generic.GenericDatumReader;
import org.apache.iceberg.shaded.org.apache.avro.generic.GenericRecord;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Flink SQL on encrypted Iceberg tables. The catalog and the first table come from the docs. */
@Timeout(180)
class FlinkTest {
  private static final String MARKER = "marker-5d1c7e90b3";
  private static final String PLAIN =
      "'format-version' = '3', 'write.parquet.compression-codec' = 'uncompressed'";
  private static final String ENCRYPTED = PLAIN + ", 'encryption.key-id' = 'sales'";
  private static final String V2_SINK = "table.exec.iceberg.use-v2-sink";
  private static final String NEW_SOURCE = "table.exec.iceberg.use-flip27-source";

  @TempDir private static Path dir;
  private static Path warehouse;
  private static String catalogUri;
  private static Daemon daemon;
  private static MiniCluster cluster;
  private static TableEnvironment flink;

  @BeforeAll
  static void start() throws Exception {
    daemon = new Daemon(dir);
    warehouse = dir.resolve("warehouse/shop");
    catalogUri = "jdbc:sqlite:" + dir.resolve("catalog.db") + "?busy_timeout=60000";
    writeHiveSite();

    Configuration config = new Configuration();
    for (String name :
        List.of(
            "jobmanager.bind-host",
            "jobmanager.rpc.address",
            "taskmanager.bind-host",
            "taskmanager.host",
            "rest.bind-address",
            "rest.address")) {
      config.setString(name, "127.0.0.1");
    }
    config.setString("rest.bind-port", "0");
    config.setString("io.tmp.dirs", dir.toString());
    config.setString("web.tmpdir", dir.toString());
    cluster =
        new MiniCluster(
            new MiniClusterConfiguration.Builder()
                .setConfiguration(config)
                .setNumSlotsPerTaskManager(4)
                .build());
    cluster.start();

    config.setString("execution.target", "remote");
    config.setString("rest.port", String.valueOf(cluster.getRestAddress().get().getPort()));
    config.setString("parallelism.default", "2");
    config.setString("restart-strategy.type", "none");
    config.setString("table.dml-sync", "true");
    config.setString("execution.checkpointing.interval", "300 ms");
    config.setString("execution.checkpointing.dir", dir.resolve("checkpoints").toUri().toString());
    flink = TableEnvironment.create(config);
    for (String statement : statementsOfThePage()) {
      sql(statement);
    }
  }

  @AfterEach
  void undoSettings() {
    flink.getConfig().set("table.dml-sync", "true");
    flink.getConfig().set(V2_SINK, "false");
    flink.getConfig().set(NEW_SOURCE, "true");
  }

  @AfterAll
  static void stop() throws Exception {
    try {
      if (cluster != null) {
        cluster.close();
      }
    } finally {
      if (daemon != null) {
        daemon.stop();
      }
    }
  }

  @Test
  void thePageMakesAnEncryptedTable() throws Exception {
    assertEquals(List.of("+I[1, visa]", "+I[2, amex]"), rows("SELECT * FROM orders"));
    assertEncrypted("orders");
    daemon.assertAudited("wrap", "sales", "OK");
    daemon.assertAudited("unwrap", "sales", "OK");
  }

  @Test
  void onlyThePlainTableShowsItsRows() throws Exception {
    sql("CREATE TABLE secret (id INT, card STRING) WITH (%s)".formatted(ENCRYPTED));
    sql("CREATE TABLE control (id INT, card STRING) WITH (%s)".formatted(PLAIN));
    sql("INSERT INTO secret VALUES (1, '%s')".formatted(MARKER));
    sql("INSERT INTO control SELECT * FROM secret");
    assertEquals(List.of("+I[1, " + MARKER + "]"), rows("SELECT * FROM control"));
    assertEquals(Set.of("control"), foldersWithTheMarker(warehouse));
    assertEncrypted("secret");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aStreamOfUpsertsNeverWritesAPlaintextFile(boolean v2Sink) throws Exception {
    flink.getConfig().set(V2_SINK, String.valueOf(v2Sink));
    sql(
        """
        CREATE TEMPORARY TABLE IF NOT EXISTS ticks (id INT) WITH (
          'connector' = 'datagen', 'rows-per-second' = '10', 'fields.id.kind' = 'sequence',
          'fields.id.start' = '1', 'fields.id.end' = '40')""");
    String table = "events_" + v2Sink;
    sql(
        """
        CREATE TABLE %s (id INT, region STRING, PRIMARY KEY (id, region) NOT ENFORCED)
        PARTITIONED BY (region) WITH (%s, 'write.upsert.enabled' = 'true')"""
            .formatted(table, ENCRYPTED));
    sql("INSERT INTO %s SELECT MOD(id, 30), '%s' FROM ticks".formatted(table, MARKER));
    assertEquals(
        IntStream.range(0, 30).mapToObj(id -> Row.of(id, MARKER).toString()).sorted().toList(),
        rows("SELECT * FROM " + table));

    int checkpointManifests = 0;
    for (Path file : files(warehouse.resolve(table))) {
      assertFalse(file.toString().contains(MARKER), file::toString);
      if (Files.readString(file, ISO_8859_1).startsWith("KBRGAUX")) {
        checkpointManifests++;
      }
    }
    // Each checkpoint has one for its data files, and one for its deletes.
    assertTrue(checkpointManifests > 2, checkpointManifests + " manifests");
    assertEquals(Set.of(), foldersWithTheMarker(warehouse.resolve(table)));
    assertEncrypted(table);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aStreamOutlivesItsMasterKey(boolean v2Sink) throws Exception {
    String from = v2Sink ? "new" : "old";
    String to = v2Sink ? "old" : "new";
    daemon.configure("key: " + from);
    await(() -> daemon.leadsTo(from) && !daemon.leadsTo(to));
    TableIdentifier table = TableIdentifier.of("shop", "endless_" + v2Sink);
    sql(
        """
        CREATE TABLE %s (id INT)
        WITH ('encryption.key-id' = 'moving', 'keyberg.encrypt-metadata' = 'true')"""
            .formatted(table));
    sql(
        """
        CREATE TEMPORARY TABLE IF NOT EXISTS endless (id INT)
        WITH ('connector' = 'datagen', 'rows-per-second' = '10')""");
    flink.getConfig().set(V2_SINK, String.valueOf(v2Sink)).set("table.dml-sync", "false");
    String insert = "INSERT INTO " + table + " SELECT * FROM endless";
    JobClient job = flink.executeSql(insert).getJobClient().orElseThrow();
    try (EncryptingCatalog catalog = openCatalog()) {
      awaitCommits(job, catalog, table);
      daemon.configure("key: %s, previous: [{provider: local, key: %s}]".formatted(to, from));
      await(() -> daemon.leadsTo(to));
      new RewrapKeys(catalog).table(table);
      awaitCommits(job, catalog, table);
      daemon.configure("key: " + to);
      await(() -> !daemon.leadsTo(from));
      awaitCommits(job, catalog, table);
    } finally {
      job.cancel().exceptionally(ended -> null).join();
    }
  }

  private static EncryptingCatalog openCatalog() {
    EncryptingCatalog catalog = new EncryptingCatalog();
    catalog.setConf(new org.apache.hadoop.conf.Configuration());
    catalog.initialize(
        "lake",
        Map.of(
            "keyberg.catalog-type", "jdbc",
            "uri", catalogUri,
            "warehouse", warehouse.getParent().toUri().toString(),
            "keyberg.address", daemon.address()));
    return catalog;
  }

  /** Waits for three more snapshots, or throws what the job failed with. */
  private static void awaitCommits(JobClient job, EncryptingCatalog catalog, TableIdentifier table)
      throws InterruptedException {
    int before = catalog.loadTable(table).history().size();
    await(
        () -> {
          if (job.getJobStatus().join().isTerminalState()) {
            job.getJobExecutionResult().join();
          }
          return catalog.loadTable(table).history().size() >= before + 3;
        });
  }

  private static void await(BooleanSupplier condition) throws InterruptedException {
    while (!condition.getAsBoolean()) {
      Thread.sleep(100);
    }
  }

  @Test
  void metadataTablesCanBeRead() {
    assertEquals(List.of("+I[append]"), rows("SELECT operation FROM `orders$snapshots`"));
    assertEquals(List.of("+I[true]"), rows("SELECT is_current_ancestor FROM `orders$history`"));
    String files = "SELECT file_format FROM `orders$files` LIMIT 1";
    assertFails("EncryptingFileIO", () -> rows(files));
    flink.getConfig().set(NEW_SOURCE, "false");
    assertEquals(List.of("+I[PARQUET]"), rows(files));
  }

  @Test
  void aDeniedKeyFailsTheCreate() {
    assertFails(
        "DENIED", () -> sql("CREATE TABLE denied (id INT) WITH ('encryption.key-id' = 'payroll')"));
  }

  @Test
  void aStreamingReadSeesLaterCommits() throws Exception {
    sql("CREATE TABLE feed (id INT) WITH (%s)".formatted(ENCRYPTED));
    sql("INSERT INTO feed VALUES (1)");
    String query = "SELECT * FROM feed /*+ OPTIONS('streaming'='true', 'monitor-interval'='1s') */";
    CloseableIterator<Row> feed = flink.executeSql(query).collect();
    try {
      assertEquals(Row.of(1), feed.next());
      sql("INSERT INTO feed VALUES (2)");
      assertEquals(Row.of(2), feed.next());
    } finally {
      feed.close();
    }
  }

  @Test
  void upsertsReplaceRows() throws Exception {
    sql(
        """
        CREATE TABLE cards (id INT PRIMARY KEY NOT ENFORCED, card STRING)
        WITH (%s, 'write.upsert.enabled' = 'true')"""
            .formatted(ENCRYPTED));
    // A row replaced within a commit takes a deletion vector; across commits, an equality delete.
    sql("INSERT INTO cards VALUES (1, 'a'), (1, 'b'), (2, 'c')");
    sql("INSERT INTO cards VALUES (2, 'd')");
    assertEquals(List.of("+I[1, b]", "+I[2, d]"), rows("SELECT * FROM cards"));
    assertEncrypted("cards");
  }

  @ParameterizedTest
  @CsvSource({"parquet, v1, gzip", "parquet, v2, lz4", "avro, v1, zstd"})
  void theTableToolReadsFlinksTypesAndUpserts(String format, String pages, String codec)
      throws Exception {
    String table = "typed_" + format + "_" + pages;
    sql(
        """
        CREATE TABLE %s (
          `größe` DECIMAL(20, 2), opens TIME(3), code BINARY(2), wall TIMESTAMP(3), fine TIMESTAMP(6),
          tiny TINYINT, counts MAP<STRING, INT>, place ROW<city STRING, floors ARRAY<INT>>,
          PRIMARY KEY (`größe`, opens, code, wall) NOT ENFORCED)
        WITH (
          'format-version' = '3', 'encryption.key-id' = 'sales', 'write.upsert.enabled' = 'true',
          'write.format.default' = '%s', 'write.parquet.page-version' = '%s',
          'write.%2$s.compression-codec' = '%s')"""
            .formatted(table, format, pages, codec));
    String row =
        """
        (%s, TIME '08:30:01', X'00FF', TIMESTAMP '1969-12-31 23:59:59.999',
          TIMESTAMP '2026-03-01 12:00:00.123456', CAST(%d AS TINYINT), MAP['a', 1],
          ROW('Oslo', ARRAY[1, 2]))""";
    String insert = "INSERT INTO " + table + " VALUES ";
    sql(insert + row.formatted("-1.50", 1) + ", " + row.formatted("2.25", 2));
    sql(insert + row.formatted("-1.50", 3));

    String json =
        """
        {"größe":"%s","opens":"08:30:01.000000","code":"AP8=","wall":"1969-12-31T23:59:59.999000",\
        "fine":"2026-03-01T12:00:00.123456","tiny":%d,"counts":{"a":1},\
        "place":{"city":"Oslo","floors":[1,2]}}""";
    String metadata = newestMetadata(table).toString();
    assertEquals(
        List.of(json.formatted("-1.50", 3), json.formatted("2.25", 2)),
        daemon.runTableTool("read", "--format", "jsonl", metadata).lines().sorted().toList());
    daemon.runTableTool("verify", metadata);
  }

  // The next two pin the page's warnings. When one fails on a newer Iceberg, its warning can go.

  @Test
  void theHadoopCatalogWritesPlaintext() throws Exception {
    Path other = dir.resolve("hadoop");
    sql(
        """
        CREATE CATALOG other WITH (
          'type' = 'iceberg', 'catalog-type' = 'hadoop', 'warehouse' = '%s',
          'encryption.kms-impl' = 'io.keyberg.iceberg.KeybergKeyManagementClient',
          'keyberg.address' = '%s')"""
            .formatted(other.toUri(), daemon.address()));
    sql("CREATE DATABASE other.db");
    sql("CREATE TABLE other.db.t (card STRING) WITH (%s)".formatted(ENCRYPTED));
    sql("INSERT INTO other.db.t VALUES ('%s')".formatted(MARKER));
    assertEquals(Set.of("db"), foldersWithTheMarker(other));
  }

  @Test
  void theHiveCatalogEncryptsAllButTheManifestsOfCheckpoints() throws Exception {
    sql(
        """
        CREATE CATALOG hive WITH (
          'type' = 'iceberg', 'catalog-type' = 'hive', 'hive-conf-dir' = '%s', 'io-impl' = '%s',
          'encryption.kms-impl' = 'io.keyberg.iceberg.KeybergKeyManagementClient',
          'keyberg.address' = '%s')"""
            .formatted(dir, KeepingFileIO.class.getName(), daemon.address()));
    sql("CREATE TABLE hive.`default`.t (card STRING) WITH (%s)".formatted(ENCRYPTED));
    sql("INSERT INTO hive.`default`.t VALUES ('visa')");
    assertEquals(List.of("+I[visa]"), rows("SELECT * FROM hive.`default`.t"));
    assertLeaks(plaintextFiles(dir.resolve("hive")));
  }

  private static void assertFails(String message, Executable statement) {
    String trace = ExceptionUtils.stringifyException(assertThrows(Exception.class, statement));
    assertTrue(trace.contains(message), trace);
  }

  private static Set<String> foldersWithTheMarker(Path root) throws IOException {
    Set<String> folders = new TreeSet<>();
    for (Path file : files(root)) {
      if (Files.readString(file, ISO_8859_1).contains(MARKER)) {
        folders.add(root.relativize(file).getName(0).toString());
      }
    }
    return folders;
  }

  private static void assertLeaks(List<Path> manifests) throws IOException {
    assertEquals(1, manifests.size(), manifests::toString);
    try (var reader =
        new DataFileReader<>(manifests.get(0).toFile(), new GenericDatumReader<GenericRecord>())) {
      GenericRecord file = (GenericRecord) reader.next().get("data_file");
      GenericRecord bound = (GenericRecord) ((List<?>) file.get("lower_bounds")).get(0);
      assertEquals(ISO_8859_1.encode("visa"), bound.get("value"));
      // Key metadata of version 1, then the length of a bare 16-byte key.
      assertEquals(0x0120, ((ByteBuffer) file.get("key_metadata")).getShort());
    }
  }

  private static void assertEncrypted(String table) throws IOException {
    assertFalse(files(warehouse.resolve(table).resolve("data")).isEmpty());
    assertEquals(List.of(), plaintextFiles(warehouse.resolve(table)));
  }

  /** Leaves out metadata.json, which is encrypted only on request, and Hadoop's checksums. */
  private static List<Path> plaintextFiles(Path root) throws IOException {
    List<Path> found = new ArrayList<>();
    for (Path file : files(root)) {
      String content = Files.readString(file, ISO_8859_1);
      if (!file.toString().matches(".*\\.(metadata\\.json|crc)")
          && !content.startsWith("PARE")
          && !content.startsWith("AGS1")
          && !content.startsWith("KBRGAUX")) {
        found.add(file);
      }
    }
    return found;
  }

  /** The names of these files begin with a count. */
  private static Path newestMetadata(String table) throws IOException {
    return files(warehouse.resolve(table)).stream()
        .filter(file -> file.toString().endsWith(".metadata.json"))
        .max(Path::compareTo)
        .orElseThrow();
  }

  private static List<Path> files(Path root) throws IOException {
    try (Stream<Path> all = Files.walk(root)) {
      return all.filter(Files::isRegularFile).toList();
    }
  }

  private static void sql(String statement) {
    flink.executeSql(statement);
  }

  private static List<String> rows(String query) {
    List<String> rows = new ArrayList<>();
    flink.executeSql(query).collect().forEachRemaining(row -> rows.add(row.toString()));
    return rows.stream().sorted().toList();
  }

  /** The page's block of SQL, with its addresses turned into this test's. */
  private static String[] statementsOfThePage() throws IOException {
    String page = Files.readString(Path.of(System.getProperty("keyberg.test.page")));
    Matcher block = Pattern.compile("(?s)```sql\n(.*?);\n```").matcher(page);
    assertTrue(block.find(), "the page has no SQL");
    String script = block.group(1);
    Map<String, String> paths =
        Map.of(
            "jdbc:postgresql://db.example/iceberg'",
            catalogUri + "', 'io-impl' = '" + KeepingFileIO.class.getName() + "'",
            "s3a://lake/warehouse",
            warehouse.getParent().toUri().toString(),
            "unix:///run/keyberg/keyberg.sock",
            daemon.address());
    for (var path : paths.entrySet()) {
      assertTrue(script.contains(path.getKey()), "the page no longer names " + path.getKey());
      script = script.replace(path.getKey(), path.getValue());
    }
    return script.split(";");
  }

  /** With no URI in it, the metastore runs in this JVM. */
  private static void writeHiveSite() throws IOException {
    System.setProperty("derby.stream.error.file", "target/derby.log");
    Map<String, String> settings =
        Map.of(
            "hive.metastore.warehouse.dir", dir.resolve("hive").toUri().toString(),
            "javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true",
            "datanucleus.connectionPoolingType", "None",
            "datanucleus.schema.autoCreateAll", "true",
            "hive.metastore.schema.verification", "false",
            // A schema made on the fly has no lock tables.
            "iceberg.engine.hive.lock-enabled", "false");
    String property = "<property><name>%s</name><value>%s</value></property>";
    Files.writeString(
        dir.resolve("hive-site.xml"),
        settings.entrySet().stream()
            .map(setting -> property.formatted(setting.getKey(), setting.getValue()))
            .collect(Collectors.joining("\n", "<configuration>", "</configuration>")));
  }
}
