package io.keyberg.spark;

import org.apache.iceberg.spark.SparkCatalog;
import org.apache.iceberg.spark.SparkSessionCatalog;
import org.apache.spark.sql.catalyst.analysis.NoSuchProcedureException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.iceberg.catalog.Procedure;

/** The part of {@link KeybergSessionCatalog} that is like {@link Spark35Catalog}. */
abstract class Spark35SessionCatalog extends SparkSessionCatalog<SparkCatalog> {
  @Override
  public Procedure loadProcedure(Identifier ident) throws NoSuchProcedureException {
    SqlProcedure ours = Procedures.find(ident);
    KeybergCatalog tables = ((KeybergSessionCatalog) this).tables();
    return ours == null ? super.loadProcedure(ident) : Spark35Procedure.of(ours, tables);
  }
}
