import java.util.UUID;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.spark.sql.SparkSession;

/** Appends a row after Hive has refused a key id. It uses Iceberg's Java API, since the guard stops that in SQL. */
public final class HiveAccident {
  /** Takes the table's name and the key id. */
  public static void cause(SparkSession spark, String... arguments) throws Exception {
    Table table = Spark3Util.loadIcebergTable(spark, arguments[0]);
    try {
      table.updateProperties().set("encryption.key-id", arguments[1]).commit();
      throw new AssertionError("Hive accepted the key id");
    } catch (IllegalArgumentException expected) {
      // From now on the table's operations encrypt.
    }
    Record row = GenericRecord.create(table.schema()).copy("id", 3, "region", "north");
    PartitionKey partition = new PartitionKey(table.spec(), table.schema());
    partition.partition(row);
    OutputFileFactory files =
        OutputFileFactory.builderFor(table, 0, 0).operationId(UUID.randomUUID().toString()).build();
    DataWriter<Record> writer =
        new GenericFileWriterFactory.Builder(table)
            .dataFileFormat(FileFormat.PARQUET)
            .build()
            .newDataWriter(files.newOutputFile(partition), table.spec(), partition);
    try (writer) {
      writer.write(row);
    }
    table.newAppend().appendFile(writer.toDataFile()).commit();
  }
}
