package io.keyberg.spark;

import java.util.List;
import java.util.function.Function;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.CatalystTypeConverters;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.StructType;

/**
 * A procedure, as both versions of Spark can offer it. {@link Procedures} lists them.
 *
 * @param parameters are all optional to Spark, and null if they are left out
 * @param body returns rows of the type {@code output}
 */
record SqlProcedure(
    String name,
    String description,
    StructType parameters,
    StructType output,
    Function<ProcedureCall, List<Row>> body) {

  InternalRow[] call(KeybergCatalog catalog, InternalRow arguments) {
    Row given = (Row) CatalystTypeConverters.convertToScala(arguments, parameters);
    return body.apply(new ProcedureCall(catalog, given)).stream()
        .map(row -> (InternalRow) CatalystTypeConverters.convertToCatalyst(row))
        .toArray(InternalRow[]::new);
  }
}
