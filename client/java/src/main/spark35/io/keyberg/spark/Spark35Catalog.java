package io.keyberg.spark;

import org.apache.iceberg.spark.SparkCatalog;
import org.apache.spark.sql.catalyst.analysis.NoSuchProcedureException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.iceberg.catalog.Procedure;

/**
 * The part of {@link KeybergCatalog} that only Spark 3.5 calls.
 *
 * <p>Spark 4 loads this class too. So it may neither catch a type of Spark 3.5 nor convert a value
 * to one, since the JVM's verifier would then look for that type.
 */
abstract class Spark35Catalog extends SparkCatalog {
  @Override
  public Procedure loadProcedure(Identifier ident) throws NoSuchProcedureException {
    SqlProcedure ours = Procedures.find(ident);
    return ours == null
        ? super.loadProcedure(ident)
        : Spark35Procedure.of(ours, (KeybergCatalog) this);
  }
}
