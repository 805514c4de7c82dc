package io.keyberg.iceberg;

import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.CatalogProperties;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.ResolvingFileIO;
import org.apache.iceberg.metrics.MetricsReporter;
import org.apache.iceberg.rest.RESTCatalog;

/** The catalog that keeps the tables, made from the user's settings, and how to wrap its tables. */
final class InnerCatalog {
  static final String TYPE = "keyberg.catalog-type";
  static final String IMPL = "keyberg.catalog-impl";

  private static final String HADOOP_IO = "org.apache.iceberg.hadoop.HadoopFileIO";

  /** The catalogs that write metadata.json in the client, and the FileIO that each does it with. */
  private enum WritesMetadata {
    HIVE(CatalogUtil.ICEBERG_CATALOG_HIVE, HADOOP_IO),
    JDBC(CatalogUtil.ICEBERG_CATALOG_JDBC, HADOOP_IO),
    HADOOP(CatalogUtil.ICEBERG_CATALOG_HADOOP, HADOOP_IO),
    GLUE(CatalogUtil.ICEBERG_CATALOG_GLUE, "org.apache.iceberg.aws.s3.S3FileIO");

    private final String impl;
    private final String defaultIo;

    WritesMetadata(String impl, String defaultIo) {
      this.impl = impl;
      this.defaultIo = defaultIo;
    }

    /** Returns null for any other catalog. */
    static WritesMetadata of(String type, String impl) {
      for (WritesMetadata kind : values()) {
        if (kind.name().equalsIgnoreCase(type) || kind.impl.equals(impl)) {
          return kind;
        }
      }
      return null;
    }
  }

  private final KeybergKeyManagementClient kms = new KeybergKeyManagementClient();
  private final Map<String, String> settings = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
  private final boolean canEncryptMetadata;
  private final boolean keepsLowerCase;
  private final Object hadoopConf;
  private final boolean isHive;
  private final Catalog catalog;
  private final Cache<String, KeyRule> rules = CacheBuilder.newBuilder().maximumSize(1000).build();
  private final MetricsReporter reporter;

  InnerCatalog(String name, Map<String, String> properties, Object hadoopConf) {
    settings.putAll(properties);
    String type = settings.remove(TYPE);
    String impl = settings.remove(IMPL);
    if ((type == null) == (impl == null)) {
      throw new IllegalArgumentException(
          "keyberg: name the catalog that keeps the tables of %s, by one of %s (such as rest) and %s"
              .formatted(name, TYPE, IMPL));
    }
    settings.remove(CatalogUtil.ICEBERG_CATALOG_TYPE);
    settings.remove(CatalogProperties.CATALOG_IMPL);
    if (type != null) {
      settings.put(CatalogUtil.ICEBERG_CATALOG_TYPE, type.toLowerCase(Locale.ROOT));
    } else {
      settings.put(CatalogProperties.CATALOG_IMPL, impl);
    }
    setUpKms();

    WritesMetadata kind = WritesMetadata.of(type, impl);
    this.hadoopConf = hadoopConf;
    keepsLowerCase = kind == WritesMetadata.HIVE || kind == WritesMetadata.GLUE;
    isHive = kind == WritesMetadata.HIVE;
    canEncryptMetadata = kind != null;
    if (canEncryptMetadata) {
      String io = settings.getOrDefault(CatalogProperties.FILE_IO_IMPL, kind.defaultIo);
      settings.put(MetadataFileIO.STORAGE_IMPL, io);
      settings.put(CatalogProperties.FILE_IO_IMPL, MetadataFileIO.class.getName());
    }
    catalog = CatalogUtil.buildIcebergCatalog(name, settings, hadoopConf);
    reporter = CatalogUtil.loadMetricsReporter(settings);
  }

  /** Only the user's settings choose the daemon, and never those that a REST server sends. */
  private void setUpKms() {
    String ours = KeybergKeyManagementClient.class.getName();
    if (settings.containsKey(CatalogProperties.ENCRYPTION_KMS_TYPE)
        || !settings.getOrDefault(CatalogProperties.ENCRYPTION_KMS_IMPL, ours).equals(ours)) {
      throw new IllegalArgumentException(
          "keyberg: this catalog gets its keys from the daemon; remove %s and %s"
              .formatted(
                  CatalogProperties.ENCRYPTION_KMS_TYPE, CatalogProperties.ENCRYPTION_KMS_IMPL));
    }
    kms.initialize(settings);
    settings.keySet().removeIf(name -> name.startsWith("keyberg."));
    settings.putAll(kms.settings());
    // Hive's catalog refuses to load an encrypted table without a KMS client.
    settings.put(CatalogProperties.ENCRYPTION_KMS_IMPL, ours);
  }

  Catalog catalog() {
    return catalog;
  }

  /** Returns the client for one table's key calls. */
  KeybergKeyManagementClient kms(TableIdentifier table) {
    return kms.forTable(nameOf(table));
  }

  String nameOf(TableIdentifier table) {
    return TableName.of(table, keepsLowerCase);
  }

  KeyRule rule(TableIdentifier table) {
    return rules.asMap().computeIfAbsent(nameOf(table), name -> new KeyRule(kms(table), name));
  }

  /** Returns a new FileIO with the catalog's settings, which the caller must close. */
  FileIO openFileIO() {
    String impl =
        properties().getOrDefault(CatalogProperties.FILE_IO_IMPL, ResolvingFileIO.class.getName());
    return CatalogUtil.loadFileIO(impl, properties(), hadoopConf);
  }

  boolean canEncryptMetadata() {
    return canEncryptMetadata;
  }

  /** Returns the properties that an encrypted table gets, unless its user has chosen others. */
  Map<String, String> safeDefaults() {
    Map<String, String> defaults = new HashMap<>(TableSettings.HIDDEN_PARTITIONS);
    // On Hive other writers encrypt, or refuse. Elsewhere they write plaintext.
    if (!isHive) {
      defaults.put(TableProperties.WRITE_LOCATION_PROVIDER_IMPL, TableSettings.FENCE);
    }
    return defaults;
  }

  /** Returns the reporter for transactions, since Iceberg does not tell the inner one's. */
  MetricsReporter reporter() {
    return reporter;
  }

  /** Returns the catalog's settings, with the defaults and overrides of a REST server. */
  Map<String, String> properties() {
    return catalog instanceof RESTCatalog rest ? rest.properties() : settings;
  }

  EncryptingOperations wrap(TableOperations operations, TableIdentifier table, String fullName) {
    CachingKms cache = new CachingKms(kms(table));
    OwnKeys ownKeys = new OwnKeys(nameOf(table), cache, this::mayHave);
    return new EncryptingOperations(
        operations, fullName, cache, rule(table), ownKeys, canEncryptMetadata);
  }

  private boolean mayHave(String table) {
    try {
      return catalog.tableExists(TableIdentifier.parse(table));
    } catch (RuntimeException e) {
      // The catalog may hide other people's tables, and a needless new key does no harm.
      return true;
    }
  }

  Table wrap(TableIdentifier identifier, Table table) {
    if (!(table instanceof BaseTable base)) {
      return unlessEncrypted(table, table);
    }
    EncryptingOperations operations = wrap(base.operations(), identifier, base.name());
    // This notes the key id, which may not change from now on.
    operations.current();
    if (base.getClass() != BaseTable.class && isPlain(base)) {
      return new ForeignPlannedTable(operations, base);
    }
    return new BaseTable(operations, base.name(), base.reporter(), base.labels());
  }

  static boolean isPlain(BaseTable table) {
    return !table.properties().containsKey(TableSettings.KEY_ID)
        && table.operations().current().encryptionKeys().isEmpty();
  }

  /** Passes on something of a class that cannot be wrapped, if its table has no key id. */
  <T> T unlessEncrypted(T unwrapped, Table table) {
    ValidationException.check(
        !table.properties().containsKey(TableSettings.KEY_ID),
        "keyberg: cannot encrypt %s, because its catalog returns a %s, and not Iceberg's own class",
        table.name(),
        unwrapped.getClass().getName());
    return unwrapped;
  }
}
