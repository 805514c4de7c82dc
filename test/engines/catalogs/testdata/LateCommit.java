import org.apache.iceberg.BaseTransaction;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.spark.Spark3Util;
import org.apache.spark.sql.SparkSession;

/** A commit that a writer prepares at one time, and sends at another. */
public final class LateCommit {
  private static Runnable prepared;

  /** Takes the table's name. */
  public static void prepare(SparkSession spark, String... arguments) throws Exception {
    Table table = Spark3Util.loadIcebergTable(spark, arguments[0]);
    TableOperations operations = ((HasTableOperations) table).operations();
    BaseTransaction transaction = (BaseTransaction) table.newTransaction();
    transaction.newFastAppend().commit();
    TableMetadata next = transaction.currentMetadata();
    prepared = () -> operations.commit(transaction.startMetadata(), next);
  }

  public static void send(SparkSession spark, String... arguments) {
    prepared.run();
  }
}
