import java.util.concurrent.atomic.AtomicInteger;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.io.OutputFile;
import org.apache.spark.sql.SparkSession;

/** Acts as a driver that is killed as it begins a commit: from then on it neither writes nor cleans up. */
public final class DyingIO extends HadoopFileIO {
  private static final AtomicInteger COMMITS_LEFT = new AtomicInteger();

  /** Takes the number of commits that succeed. */
  public static void dieAfter(SparkSession spark, String... commits) {
    COMMITS_LEFT.set(Integer.parseInt(commits[0]));
  }

  @Override
  public OutputFile newOutputFile(String path) {
    if (path.endsWith(".metadata.json")) {
      COMMITS_LEFT.decrementAndGet();
    }
    checkAlive();
    return super.newOutputFile(path);
  }

  @Override
  public void deleteFile(String path) {
    checkAlive();
    super.deleteFile(path);
  }

  private static void checkAlive() {
    if (COMMITS_LEFT.get() < 0) {
      throw new IllegalStateException("the driver was killed");
    }
  }
}
