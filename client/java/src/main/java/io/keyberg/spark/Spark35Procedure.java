package io.keyberg.spark;

import java.util.Arrays;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.iceberg.catalog.Procedure;
import org.apache.spark.sql.connector.iceberg.catalog.ProcedureParameter;
import org.apache.spark.sql.types.StructType;

/** Offers a procedure through the API that Iceberg adds to Spark 3.5. */
record Spark35Procedure(SqlProcedure procedure, KeybergCatalog catalog) implements Procedure {
  /** A class that Spark 4 loads must call this, and not convert the value itself. */
  static Procedure of(SqlProcedure procedure, KeybergCatalog catalog) {
    return new Spark35Procedure(procedure, catalog);
  }

  @Override
  public String description() {
    return procedure.name();
  }

  @Override
  public ProcedureParameter[] parameters() {
    return Arrays.stream(procedure.parameters().fields())
        .map(field -> ProcedureParameter.optional(field.name(), field.dataType()))
        .toArray(ProcedureParameter[]::new);
  }

  @Override
  public StructType outputType() {
    return procedure.output();
  }

  @Override
  public InternalRow[] call(InternalRow arguments) {
    return procedure.call(catalog, arguments);
  }
}
