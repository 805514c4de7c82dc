import java.nio.file.Files;
import org.apache.iceberg.Table;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.iceberg.spark.actions.SparkActions;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.DataStreamWriter;
import org.apache.spark.sql.streaming.Trigger;

/** The ways to write that SQL lacks. */
public final class Writers {
  private static final String KEY_ID = "encryption.key-id";

  /** Takes a way, a table's name or path, and a key id. It writes the rows of the table "source". */
  public static void write(SparkSession spark, String... args) throws Exception {
    String table = args[1];
    Dataset<Row> rows = spark.table("source");
    switch (args[0]) {
      case "insertInto" -> rows.write().insertInto(table);
      case "saveAsTable" -> rows.write().format("iceberg").mode("append").saveAsTable(table);
      case "save" -> rows.write().format("iceberg").mode("append").save(table);
      case "append" -> rows.writeTo(table).append();
      case "overwritePartitions" -> rows.writeTo(table).overwritePartitions();
      case "replace" -> rows.writeTo(table).using("iceberg").replace();
      case "create" -> rows.writeTo(table).using("iceberg").tableProperty(KEY_ID, args[2]).create();
      case "option" -> rows.write().format("iceberg").option(KEY_ID, args[2]).saveAsTable(table);
      case "toTable" -> stream(spark).toTable(table).awaitTermination();
      case "start" -> stream(spark).start(table).awaitTermination();
      case "compact" ->
          SparkActions.get(spark)
              .rewriteDataFiles(Spark3Util.loadIcebergTable(spark, table))
              .option("rewrite-all", "true")
              .execute();
      default -> throw new IllegalArgumentException(args[0]);
    }
  }

  private static DataStreamWriter<Row> stream(SparkSession spark) throws Exception {
    return spark
        .readStream()
        .table("source")
        .writeStream()
        .format("iceberg")
        .trigger(Trigger.AvailableNow())
        .option("checkpointLocation", Files.createTempDirectory("stream").toString());
  }

  /** Sets a table's property, or removes it if there is no value, where the guard cannot see it. */
  public static void setProperty(SparkSession spark, String... args) throws Exception {
    Table table = Spark3Util.loadIcebergTable(spark, args[0]);
    if (args.length == 2) {
      table.updateProperties().remove(args[1]).commit();
    } else {
      table.updateProperties().set(args[1], args[2]).commit();
    }
  }
}
