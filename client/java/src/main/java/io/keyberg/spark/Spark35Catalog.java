package io.keyberg.spark;

import org.apache.iceberg.spark.SparkCatalog;

/**
 * Stands in, for the compiler only, for its namesake in src/main/spark35.
 *
 * <p>{@code loadProcedure} returns one type in Spark 3.5 and another in Spark 4. The JVM lets a
 * class have both methods, but the compiler must not see them together.
 */
abstract class Spark35Catalog extends SparkCatalog {}
