package io.keyberg.spark;

import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.iceberg.CatalogProperties;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.spark.PathIdentifier;
import org.apache.iceberg.util.PropertyUtil;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.CatalogPlugin;
import org.apache.spark.sql.connector.catalog.Identifier;

/** What a session's settings say about one of its Iceberg catalogs, which itself tells nothing. */
final class CatalogSettings {
  static final String PATH_REMEDY =
      "use its name in a catalog of the class io.keyberg.spark.KeybergCatalog, and not its path";

  private static final String PREFIX = "spark.sql.catalog.";

  private final CatalogPlugin catalog;
  private final Map<String, String> settings = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);

  CatalogSettings(SparkSession spark, CatalogPlugin catalog) {
    this.catalog = catalog;
    Map<String, String> all = Scala.map(spark.sessionState().conf().getAllConfs());
    settings.putAll(PropertyUtil.propertiesWithPrefix(all, PREFIX + catalog.name() + "."));
  }

  /** Names the one line to change, so that a catalog encrypts. */
  static String remedy(String catalog) {
    String type = catalog.equals("spark_catalog") ? "KeybergSessionCatalog" : "KeybergCatalog";
    return "set %s%s to io.keyberg.spark.%s".formatted(PREFIX, catalog, type);
  }

  String remedy(Identifier table) {
    return table instanceof PathIdentifier ? PATH_REMEDY : remedy(catalog.name());
  }

  /** Reports whether the catalog is an encrypting one. Even that bypasses it for a path. */
  boolean isOursFor(Identifier table) {
    boolean isOurs =
        catalog instanceof KeybergCatalog
            || catalog instanceof KeybergSessionCatalog
            || namesEncryptingCatalog();
    return isOurs && !(table instanceof PathIdentifier);
  }

  boolean namesEncryptingCatalog() {
    return "io.keyberg.iceberg.EncryptingCatalog".equals(impl());
  }

  /**
   * Reports whether the catalog may encrypt without us. Of Iceberg's own, only Hive's does. One
   * from elsewhere is judged by the tables that it returns, when they are written.
   */
  boolean mayEncrypt(Identifier table) {
    boolean hasKms =
        settings.containsKey(CatalogProperties.ENCRYPTION_KMS_IMPL)
            || settings.containsKey(CatalogProperties.ENCRYPTION_KMS_TYPE);
    if (!hasKms || table instanceof PathIdentifier) {
      return false;
    }
    if (impl() != null) {
      return impl().equals(CatalogUtil.ICEBERG_CATALOG_HIVE)
          || !impl().startsWith("org.apache.iceberg.");
    }
    String hive = CatalogUtil.ICEBERG_CATALOG_TYPE_HIVE;
    return settings.getOrDefault(CatalogUtil.ICEBERG_CATALOG_TYPE, hive).equalsIgnoreCase(hive);
  }

  private String impl() {
    return settings.get(CatalogProperties.CATALOG_IMPL);
  }

  /** Returns the properties of a new table that is given these. */
  Map<String, String> tableProperties(Map<String, String> given) {
    Map<String, String> properties =
        new HashMap<>(
            PropertyUtil.propertiesWithPrefix(settings, CatalogProperties.TABLE_DEFAULT_PREFIX));
    properties.putAll(given);
    properties.putAll(
        PropertyUtil.propertiesWithPrefix(settings, CatalogProperties.TABLE_OVERRIDE_PREFIX));
    return properties;
  }
}
