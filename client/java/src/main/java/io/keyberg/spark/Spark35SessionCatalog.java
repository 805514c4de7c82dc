package io.keyberg.spark;

import org.apache.iceberg.spark.SparkCatalog;
import org.apache.iceberg.spark.SparkSessionCatalog;

/** Stands in for its namesake in src/main/spark35, as {@link Spark35Catalog} does. */
abstract class Spark35SessionCatalog extends SparkSessionCatalog<SparkCatalog> {}
