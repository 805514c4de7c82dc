package io.keyberg.spark;

import io.keyberg.iceberg.EncryptTable;
import org.apache.iceberg.Table;
import org.apache.iceberg.actions.RewriteDataFiles;
import org.apache.iceberg.actions.SizeBasedFileRewritePlanner;
import org.apache.iceberg.spark.actions.SparkActions;
import org.apache.spark.sql.SparkSession;

/** Rewrites files for {@link EncryptTable}, with the jobs of Iceberg's {@code rewriteDataFiles}. */
public final class SparkRewriter implements EncryptTable.Rewriter {
  /** A crash loses the work since the last of so many commits. */
  private static final int COMMITS = 20;

  private static final int MOST_JOBS = 100;

  private final SparkSession spark;

  /** Takes the session that runs the jobs, which needs no catalog of its own. */
  public SparkRewriter(SparkSession spark) {
    this.spark = spark;
  }

  @Override
  public long rewrite(Table table, String branch) {
    long rewritten = rewrite(table, branch, true);
    // With partial progress Iceberg only logs a failure. Without, it throws the cause.
    return rewritten > 0 ? rewritten : rewrite(table, branch, false);
  }

  private long rewrite(Table table, String branch, boolean partialProgress) {
    // Each partition is a job, which may be too small to occupy more than one core.
    int cores = Math.min(spark.sparkContext().defaultParallelism(), MOST_JOBS);
    int jobs = Math.max(cores, RewriteDataFiles.MAX_CONCURRENT_FILE_GROUP_REWRITES_DEFAULT);
    return SparkActions.get(spark)
        .rewriteDataFiles(table)
        .toBranch(branch)
        .option(SizeBasedFileRewritePlanner.REWRITE_ALL, "true")
        .option(RewriteDataFiles.MAX_CONCURRENT_FILE_GROUP_REWRITES, Integer.toString(jobs))
        .option(RewriteDataFiles.PARTIAL_PROGRESS_ENABLED, Boolean.toString(partialProgress))
        .option(RewriteDataFiles.PARTIAL_PROGRESS_MAX_COMMITS, Integer.toString(COMMITS))
        .execute()
        .rewrittenDataFilesCount();
  }
}
