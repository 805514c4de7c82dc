package io.keyberg.spark;

import io.keyberg.iceberg.EncryptingCatalog;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.apache.iceberg.CatalogProperties;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.catalog.Catalog;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.procedures.UnboundProcedure;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * Iceberg's {@code SparkCatalog}, with an {@link EncryptingCatalog} around the catalog that its
 * settings name. It takes that class's place in {@code spark.sql.catalog.NAME}, and all the other
 * settings stay as they are.
 */
public final class KeybergCatalog extends Spark35Catalog {
  private static final String INNER_TYPE = "keyberg.catalog-type";
  private static final String INNER_IMPL = "keyberg.catalog-impl";

  private EncryptingCatalog encryptingCatalog;

  /** Spark calls this, and then {@link #initialize}. */
  public KeybergCatalog() {}

  @Override
  protected Catalog buildIcebergCatalog(String name, CaseInsensitiveStringMap options) {
    Catalog built =
        super.buildIcebergCatalog(name, new CaseInsensitiveStringMap(encrypting(options)));
    encryptingCatalog = (EncryptingCatalog) built;
    return built;
  }

  /** Returns the catalog of Iceberg's API, without the session's cache of tables. */
  EncryptingCatalog encryptingCatalog() {
    return encryptingCatalog;
  }

  @Override
  public UnboundProcedure loadProcedure(Identifier ident) {
    SqlProcedure ours = Procedures.find(ident);
    return ours == null ? super.loadProcedure(ident) : Spark4Procedure.of(ours, this);
  }

  @Override
  public Identifier[] listProcedures(String[] namespace) {
    Stream<Identifier> ours =
        Procedures.in(namespace).stream()
            .map(procedure -> Identifier.of(namespace, procedure.name()));
    return Stream.concat(Stream.of(super.listProcedures(namespace)), ours)
        .toArray(Identifier[]::new);
  }

  /** Returns the settings of an encrypting catalog around the one that the options name. */
  private static Map<String, String> encrypting(CaseInsensitiveStringMap options) {
    Map<String, String> settings = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
    settings.putAll(options.asCaseSensitiveMap());
    String ours = EncryptingCatalog.class.getName();
    String impl = settings.put(CatalogProperties.CATALOG_IMPL, ours);
    if (ours.equals(impl)) {
      return settings;
    }
    String type = settings.remove(CatalogUtil.ICEBERG_CATALOG_TYPE);
    if (type != null && impl != null) {
      throw new IllegalArgumentException(
          "keyberg: the catalog has both type and catalog-impl; remove one");
    }
    if (impl != null) {
      settings.put(INNER_IMPL, impl);
    } else if (type != null) {
      settings.put(INNER_TYPE, type);
    } else if (!settings.containsKey(INNER_IMPL)) {
      settings.putIfAbsent(INNER_TYPE, CatalogUtil.ICEBERG_CATALOG_TYPE_HIVE);
    }
    return settings;
  }
}
