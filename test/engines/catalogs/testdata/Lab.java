import org.apache.spark.sql.SparkSession;

/** Sets up the lab's sessions. */
public final class Lab {
  /** Takes pairs of a name and a value. */
  public static void set(SparkSession spark, String... pairs) {
    for (int i = 0; i < pairs.length; i += 2) {
      spark.conf().set(pairs[i], pairs[i + 1]);
    }
  }
}
