package io.keyberg.spark;

import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.catalog.procedures.BoundProcedure;
import org.apache.spark.sql.connector.catalog.procedures.ProcedureParameter;
import org.apache.spark.sql.connector.catalog.procedures.UnboundProcedure;
import org.apache.spark.sql.connector.read.LocalScan;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.types.StructType;

/** Offers a procedure through the API of Spark 4. */
record Spark4Procedure(SqlProcedure procedure, KeybergCatalog catalog)
    implements UnboundProcedure, BoundProcedure {
  private record Rows(StructType readSchema, InternalRow[] rows) implements LocalScan {}

  /** A class that Spark 3.5 loads must call this, and not convert the value itself. */
  static UnboundProcedure of(SqlProcedure procedure, KeybergCatalog catalog) {
    return new Spark4Procedure(procedure, catalog);
  }

  @Override
  public String name() {
    return procedure.name();
  }

  @Override
  public String description() {
    return procedure.description();
  }

  @Override
  public BoundProcedure bind(StructType inputType) {
    return this;
  }

  @Override
  public ProcedureParameter[] parameters() {
    return Arrays.stream(procedure.parameters().fields())
        .map(field -> ProcedureParameter.in(field.name(), field.dataType()).defaultValue("NULL"))
        .map(ProcedureParameter.Builder::build)
        .toArray(ProcedureParameter[]::new);
  }

  @Override
  public boolean isDeterministic() {
    return false;
  }

  @Override
  public Iterator<Scan> call(InternalRow arguments) {
    Scan rows = new Rows(procedure.output(), procedure.call(catalog, arguments));
    return List.of(rows).iterator();
  }
}
