package io.keyberg.iceberg;

import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.exceptions.CommitStateUnknownException;
import org.apache.iceberg.util.Tasks;

/** Retries the metadata commits of our actions. */
final class Commits {
  // An attempt writes nothing but metadata, so it can afford more retries than a writer has.
  private static final int RETRIES = 20;
  private static final long FIRST_WAIT_MILLIS = 50;
  private static final long LONGEST_WAIT_MILLIS = 2_000;
  private static final long TOTAL_MILLIS = 600_000;

  private Commits() {}

  /** The attempt must load its table afresh, and do no harm if the last one did commit. */
  static <R> R retry(Supplier<R> attempt) {
    AtomicReference<R> result = new AtomicReference<>();
    Tasks.foreach(attempt)
        .retry(RETRIES)
        .exponentialBackoff(FIRST_WAIT_MILLIS, LONGEST_WAIT_MILLIS, TOTAL_MILLIS, 2.0)
        .onlyRetryOn(CommitFailedException.class, CommitStateUnknownException.class)
        .run(each -> result.set(each.get()));
    return result.get();
  }
}
