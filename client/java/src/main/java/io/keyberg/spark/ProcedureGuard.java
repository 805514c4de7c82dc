package io.keyberg.spark;

import static org.apache.iceberg.TableProperties.ENCRYPTION_TABLE_KEY;

import io.keyberg.iceberg.TableGuard;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.iceberg.common.DynMethods;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.iceberg.spark.Spark3Util.CatalogAndIdentifier;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.connector.catalog.CatalogPlugin;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.types.DataTypes;

/**
 * The guard's checks of Iceberg's procedures, which write files without a plan that names their
 * table. An argument that is null or names no table is left for the procedure to refuse.
 *
 * @param arguments are in the order of the procedure's parameters
 */
record ProcedureGuard(SparkSession spark, Object procedure, List<Expression> arguments) {
  private static final String PACKAGE = "org.apache.iceberg.spark.procedures.";

  /** Checks a Call, which is Spark's class in Spark 4, and Iceberg's namesake in Spark 3.5. */
  static void check(SparkSession spark, LogicalPlan call) {
    Object procedure = call.productArity() > 0 ? call.productElement(0) : call;
    if (procedure instanceof LogicalPlan plan && plan.nodeName().equals("ResolvedProcedure")) {
      procedure = plan.productElement(2);
    }
    if (procedure.getClass().getName().startsWith(PACKAGE)) {
      new ProcedureGuard(spark, procedure, Scala.seqField(call, 1, Expression.class)).check();
    }
  }

  private void check() {
    switch (procedure.getClass().getSimpleName()) {
      case "RewriteDataFilesProcedure",
          "RewritePositionDeleteFilesProcedure",
          "CherrypickSnapshotProcedure",
          "PublishChangesProcedure" ->
          checkTable(TableGuard::checkWrite);
      case "RewriteManifestsProcedure", "RewriteTablePathProcedure" ->
          checkTable(TableGuard::checkManifestRewrite);
      case "ComputeTableStatsProcedure", "ComputePartitionStatsProcedure" ->
          checkTable(TableGuard::checkStatistics);
      case "AddFilesProcedure" -> checkTable(TableGuard::checkImport);
      case "SnapshotTableProcedure" -> checkAdoption(text(0), text(1), map(3));
      case "MigrateTableProcedure" -> checkAdoption(text(0), text(0), map(1));
      default -> {}
    }
  }

  private void checkTable(Consumer<TableGuard> check) {
    String table = text(0);
    if (table.isEmpty()) {
      return;
    }
    // Spark 3.5's plan does not name the procedure's catalog.
    CatalogPlugin catalog =
        DynMethods.builder("tableCatalog")
            .hiddenImpl(procedure.getClass().getSuperclass())
            .build(procedure)
            .invoke();
    Target.load(Spark3Util.catalogAndIdentifier("table", spark, table, catalog))
        .map(Target::guard)
        .ifPresent(check);
  }

  /** Checks a new table that would take over another's files as they are, and its properties. */
  private void checkAdoption(String source, String table, Map<String, String> given) {
    if (source.isEmpty() || table.isEmpty()) {
      return;
    }
    Map<String, String> properties = new HashMap<>(propertiesOf(source));
    properties.putAll(given);
    CatalogPlugin catalog = Spark3Util.catalogAndIdentifier("table", spark, table).catalog();
    properties = new CatalogSettings(spark, catalog).tableProperties(properties);
    TableGuard.checkSpelling(properties);
    ValidationException.check(
        !properties.containsKey(ENCRYPTION_TABLE_KEY) && !TableGuard.encryptsMetadata(properties),
        "keyberg: the files of %s would stay plaintext in an encrypted table; use CREATE TABLE AS"
            + " SELECT, or leave out the key id and then call system.encrypt_table",
        source);
  }

  private Map<String, String> propertiesOf(String table) {
    CatalogAndIdentifier name = Spark3Util.catalogAndIdentifier("source", spark, table);
    try {
      return name.catalog() instanceof TableCatalog catalog
          ? catalog.loadTable(name.identifier()).properties()
          : Map.of();
    } catch (NoSuchTableException e) {
      return Map.of();
    }
  }

  private String text(int position) {
    Object value = arguments.get(position).eval(null);
    return value == null ? "" : value.toString();
  }

  private Map<String, String> map(int position) {
    Map<String, String> map = new HashMap<>();
    if (arguments.get(position).eval(null) instanceof MapData data) {
      for (int i = 0; i < data.numElements(); i++) {
        String name = data.keyArray().get(i, DataTypes.StringType).toString();
        map.put(name, String.valueOf(data.valueArray().get(i, DataTypes.StringType)));
      }
    }
    return map;
  }
}
