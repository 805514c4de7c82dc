import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.PartitionStatistics;
import org.apache.iceberg.Table;
import org.apache.iceberg.Transaction;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.encryption.EncryptedOutputFile;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.formats.FormatModelRegistry;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.iceberg.spark.source.SerializableTableWithSize;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.serializer.KryoSerializer;
import org.apache.spark.serializer.SerializerInstance;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/** What a table's life has that SQL cannot say. The first argument of each method is a table. */
public final class Life {
  private static final ClassTag<Table> TABLE = ClassTag$.MODULE$.apply(Table.class);

  public static long recordsInPartitionStatistics(SparkSession spark, String... args)
      throws Exception {
    long count = 0;
    Table table = Spark3Util.loadIcebergTable(spark, args[0]);
    try (var partitions = table.newPartitionStatisticsScan().scan()) {
      for (PartitionStatistics partition : partitions) {
        count += partition.dataRecordCount();
      }
    }
    return count;
  }

  /** TABLE PATH */
  public static void writeOrphan(SparkSession spark, String... args) throws Exception {
    Table table = Spark3Util.loadIcebergTable(spark, args[0]);
    try (OutputStream file = table.io().newOutputFile(args[1]).create()) {
      file.write(1);
    }
  }

  /** TABLE ID STATEMENT deletes a row's file in a transaction, which must retry for the statement. */
  public static void deleteAround(SparkSession spark, String... args) throws Exception {
    Transaction transaction = Spark3Util.loadIcebergTable(spark, args[0]).newTransaction();
    int id = Integer.parseInt(args[1]);
    transaction.newDelete().deleteFromRowFilter(Expressions.equal("id", id)).commit();
    transaction.rewriteManifests().clusterBy(file -> 0).commit();
    spark.sql(args[2]);
    transaction.commitTransaction();
  }

  /** SOURCE TARGET CHECKPOINT streams what the source has now. */
  public static void stream(SparkSession spark, String... args) throws Exception {
    spark
        .readStream()
        .option("streaming-max-files-per-micro-batch", "1")
        .table(args[0])
        .writeStream()
        .format("iceberg")
        .trigger(Trigger.AvailableNow())
        .option("checkpointLocation", args[2])
        .toTable(args[1])
        .awaitTermination();
  }

  /** Has an executor read the rows through a Kryo copy of the table, and write them to a file. */
  public static List<String> useKryoCopy(SparkSession spark, String... args) throws Exception {
    Table table = SerializableTableWithSize.copyOf(Spark3Util.loadIcebergTable(spark, args[0]));
    ByteBuffer buffer = kryo().serialize(table, TABLE);
    byte[] bytes = new byte[buffer.remaining()];
    buffer.get(bytes);
    return JavaSparkContext.fromSparkContext(spark.sparkContext())
        .parallelize(List.of(bytes), 1)
        .flatMap(sent -> readAndWrite(kryo().deserialize(ByteBuffer.wrap(sent), TABLE)).iterator())
        .collect();
  }

  private static SerializerInstance kryo() {
    return new KryoSerializer(SparkEnv.get().conf()).newInstance();
  }

  private static List<String> readAndWrite(Table table) throws Exception {
    List<Record> rows = new ArrayList<>();
    try (var scan = IcebergGenerics.read(table).build()) {
      scan.forEach(rows::add);
    }
    EncryptedOutputFile file = OutputFileFactory.builderFor(table, 0, 0).build().newOutputFile();
    DataWriter<Record> writer =
        FormatModelRegistry.<Record, Object>dataWriteBuilder(FileFormat.PARQUET, Record.class, file)
            .schema(table.schema())
            .spec(PartitionSpec.unpartitioned())
            .keyMetadata(file.keyMetadata())
            .build();
    try (writer) {
      writer.write(rows);
    }
    try (InputStream stored = table.io().newInputFile(writer.toDataFile().location()).newStream()) {
      String magic = new String(stored.readNBytes(4), StandardCharsets.US_ASCII);
      return List.of("read " + rows.size(), "wrote " + magic);
    }
  }
}
