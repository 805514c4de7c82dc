package io.keyberg.iceberg;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.keyberg.iceberg.EncryptTable.Result;
import io.keyberg.iceberg.EncryptTable.Status;
import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Kills {@link EncryptTable}, and runs it again. */
class EncryptCrashIT extends EncryptCase {
  /** Nothing catches this to clean up. */
  private static final class Killed extends Error {
    private static final long serialVersionUID = 1L;
  }

  /** Dies as it is about to write the metadata.json of a commit. */
  public static final class DyingIO extends HadoopFileIO {
    private static final long serialVersionUID = 1L;
    static final AtomicInteger COMMITS_LEFT = new AtomicInteger();

    public DyingIO() {}

    @Override
    public OutputFile newOutputFile(String path) {
      if (path.endsWith(".metadata.json") && COMMITS_LEFT.decrementAndGet() < 0) {
        throw new Killed();
      }
      return super.newOutputFile(path);
    }
  }

  /**
   * The commits are the first, two files of audit, four of main, and the last. Those of main take
   * its deletes with them.
   */
  @ParameterizedTest
  @CsvSource({"0,6", "1,6", "2,5", "3,4", "4,3", "5,2", "6,1", "7,0"})
  void losesNoRowAndRepeatsNoWork(int commits, int filesLeft) throws IOException {
    Table before = create(stock("jdbc"), plain(2));
    fill(before);
    DyingIO.COMMITS_LEFT.set(commits);
    EncryptTable dying =
        new EncryptTable(encrypting("jdbc", "io-impl", DyingIO.class.getName()), rewriter);

    assertThrows(Killed.class, () -> dying.keyId("default").table(ORDERS));

    assertFinishes(commits == 0 ? Status.ENCRYPTED : Status.RESUMED, filesLeft);
  }

  /** Makes one commit and then reports a conflict, as when a proxy has sent the request twice. */
  public static final class EchoingCatalog extends JdbcCatalog {
    static final AtomicInteger COMMITS_LEFT = new AtomicInteger();

    public EchoingCatalog() {}

    @Override
    protected TableOperations newTableOps(TableIdentifier identifier) {
      TableOperations real = super.newTableOps(identifier);
      InvocationHandler handler =
          (proxy, method, arguments) -> {
            Object result = method.invoke(real, arguments);
            if (method.getName().equals("commit") && COMMITS_LEFT.getAndDecrement() == 0) {
              throw new CommitFailedException("Another commit came first");
            }
            return result;
          };
      Class<?>[] interfaces = {TableOperations.class};
      return (TableOperations)
          Proxy.newProxyInstance(getClass().getClassLoader(), interfaces, handler);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 7})
  void survivesAConflictThatIsReportedForACommitThatSucceeded(int commit) throws IOException {
    fill(create(stock("jdbc"), plain(2)));
    EchoingCatalog.COMMITS_LEFT.set(commit);
    try (EncryptingCatalog echoing = new EncryptingCatalog()) {
      echoing.setConf(new Configuration());
      echoing.initialize("lake", settings("keyberg.catalog-impl", EchoingCatalog.class.getName()));

      new EncryptTable(echoing, rewriter).keyId("default").table(ORDERS);
    }

    assertTrue(EchoingCatalog.COMMITS_LEFT.get() < 0);
    assertFilled(encrypting("jdbc").loadTable(ORDERS));
  }

  @Test
  void survivesSigkill() throws Exception {
    fill(create(stock("jdbc"), plain(2)));
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(
        List.of("-XX:TieredStopAtLevel=1", "-cp", System.getProperty("java.class.path")));
    command.add(Victim.class.getName());
    settings("keyberg.catalog-type", "jdbc")
        .forEach((name, value) -> command.add(name + "=" + value));
    Process victim = new ProcessBuilder(command).redirectErrorStream(true).start();
    try {
      assertTrue(victim.inputReader().lines().anyMatch("waiting"::equals));
    } finally {
      victim.destroyForcibly();
    }
    assertEquals(128 + 9, victim.waitFor());

    assertFinishes(Status.RESUMED, 3);
  }

  /** Takes a catalog's settings, and stops before it commits its fourth file. */
  public static final class Victim {
    private Victim() {}

    public static void main(String[] arguments) {
      Map<String, String> settings = new HashMap<>();
      for (String argument : arguments) {
        String[] pair = argument.split("=", 2);
        settings.put(pair[0], pair[1]);
      }
      Catalog catalog =
          CatalogUtil.loadCatalog(
              EncryptingCatalog.class.getName(), "lake", settings, new Configuration());
      LocalRewriter rewriter = new LocalRewriter();
      AtomicInteger files = new AtomicInteger();
      rewriter.beforeCommit =
          () -> {
            if (files.incrementAndGet() == 4) {
              System.out.println("waiting");
              ProcessHandle.current().parent().orElseThrow().onExit().join();
            }
          };
      new EncryptTable((EncryptingCatalog) catalog, rewriter).keyId("default").table(ORDERS);
    }
  }

  private void assertFinishes(Status status, int filesLeft) throws IOException {
    assertFilled(encrypting("jdbc").loadTable(ORDERS));

    Result result = action("jdbc").table(ORDERS);

    assertEquals(status, result.status());
    assertEquals(filesLeft, result.rewrittenFiles());
    Table table = encrypting("jdbc").loadTable(ORDERS);
    assertSecretAfterExpiry(table);
    assertFilled(table);
  }
}
