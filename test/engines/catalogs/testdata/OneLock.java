import java.util.Map;
import java.util.concurrent.locks.ReentrantLock;
import org.apache.iceberg.LockManager;

/** Lets one commit of this JVM go on at a time. */
public final class OneLock implements LockManager {
  private static final ReentrantLock LOCK = new ReentrantLock();

  @Override
  public boolean acquire(String entity, String owner) {
    LOCK.lock();
    return true;
  }

  @Override
  public boolean release(String entity, String owner) {
    if (LOCK.isHeldByCurrentThread()) {
      LOCK.unlock();
    }
    return true;
  }

  @Override
  public void initialize(Map<String, String> properties) {}

  @Override
  public void close() {}
}
