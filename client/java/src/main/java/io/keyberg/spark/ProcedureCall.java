package io.keyberg.spark;

import io.keyberg.iceberg.EachTable;
import java.util.List;
import java.util.function.Function;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.CatalogPlugin;
import org.apache.spark.sql.connector.catalog.Identifier;

/** One call of a procedure that works on a table or on a namespace. */
record ProcedureCall(KeybergCatalog catalog, Row arguments) {
  static final String TABLE = "table";
  static final String NAMESPACE = "namespace";

  /** Runs an action on each table that the call names, and drops it from the session's cache. */
  List<Row> onEachTable(Function<TableIdentifier, Row> action) {
    String table = arguments.getAs(TABLE);
    String namespace = arguments.getAs(NAMESPACE);
    if ((table == null) == (namespace == null)) {
      throw new IllegalArgumentException(
          "keyberg: give either table => 'NAMESPACE.TABLE' or namespace => 'NAMESPACE'");
    }
    if (table != null) {
      return List.of(run(action, resolve(TABLE, table, "")));
    }
    // Spark finds a name's catalog only if more follows, so this resolves a table inside.
    Namespace resolved = resolve(NAMESPACE, namespace, ".t").namespace();
    return EachTable.in(catalog.encryptingCatalog(), resolved, each -> run(action, each));
  }

  private Row run(Function<TableIdentifier, Row> action, TableIdentifier table) {
    try {
      return action.apply(table);
    } finally {
      catalog.invalidateTable(Identifier.of(table.namespace().levels(), table.name()));
    }
  }

  private TableIdentifier resolve(String parameter, String name, String suffix) {
    if (name.isBlank()) {
      throw new IllegalArgumentException("keyberg: the argument " + parameter + " is empty");
    }
    SparkSession spark = SparkSession.active();
    // This is the session catalog where that holds ours.
    CatalogPlugin called = spark.sessionState().catalogManager().catalog(catalog.name());
    Spark3Util.CatalogAndIdentifier found =
        Spark3Util.catalogAndIdentifier(parameter, spark, name + suffix, called);
    if (found.catalog() != called) {
      throw new IllegalArgumentException(
          "keyberg: %s is in the catalog %s; call that catalog's procedure"
              .formatted(name, found.catalog().name()));
    }
    return Spark3Util.identifierToTableIdentifier(found.identifier());
  }
}
