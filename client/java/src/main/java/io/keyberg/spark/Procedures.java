package io.keyberg.spark;

import static org.apache.spark.sql.types.DataTypes.IntegerType;
import static org.apache.spark.sql.types.DataTypes.StringType;

import io.keyberg.iceberg.RewrapKeys;
import java.util.List;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.types.StructType;

/** The procedures that keyberg adds to Iceberg's, in the namespace {@code system}. */
final class Procedures {
  static final List<SqlProcedure> ALL =
      List.of(
          new SqlProcedure(
              "rewrap_keys",
              "Puts tables' keys under the newest version of their master key.",
              new StructType()
                  .add(ProcedureCall.TABLE, StringType)
                  .add(ProcedureCall.NAMESPACE, StringType),
              new StructType()
                  .add("table", StringType)
                  .add("status", StringType)
                  .add("key_id", StringType)
                  .add("rewrapped_keys", IntegerType),
              Procedures::rewrapKeys),
          EncryptProcedure.PROCEDURE);

  private Procedures() {}

  /** Returns null if the procedure is not one of ours. */
  static SqlProcedure find(Identifier identifier) {
    return in(identifier.namespace()).stream()
        .filter(procedure -> procedure.name().equalsIgnoreCase(identifier.name()))
        .findFirst()
        .orElse(null);
  }

  static List<SqlProcedure> in(String[] namespace) {
    return namespace.length == 1 && namespace[0].equalsIgnoreCase("system") ? ALL : List.of();
  }

  private static List<Row> rewrapKeys(ProcedureCall call) {
    RewrapKeys action = new RewrapKeys(call.catalog().encryptingCatalog());
    return call.onEachTable(
        table -> {
          RewrapKeys.Result result = action.table(table);
          String status = result.keyId() == null ? "skipped" : "rewrapped";
          return RowFactory.create(
              table.toString(), status, result.keyId(), result.rewrappedKeys());
        });
  }
}
