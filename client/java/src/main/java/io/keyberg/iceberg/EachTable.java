package io.keyberg.iceberg;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.NoSuchIcebergTableException;

/**
 * Runs an action on the tables of a namespace, and of the namespaces inside it. It is public only
 * for Spark's procedures.
 */
public final class EachTable<R> {
  private static final int MOST_NAMED = 20;

  private final EncryptingCatalog catalog;
  private final Function<TableIdentifier, R> action;
  private final List<R> results = new ArrayList<>();
  private final Map<String, RuntimeException> failures = new LinkedHashMap<>();

  private EachTable(EncryptingCatalog catalog, Function<TableIdentifier, R> action) {
    this.catalog = catalog;
    this.action = action;
  }

  /**
   * Returns the action's result for each table. A failure does not stop the other tables.
   *
   * @throws IllegalStateException at the end, with each failure as a suppressed exception
   */
  public static <R> List<R> in(
      EncryptingCatalog catalog, Namespace namespace, Function<TableIdentifier, R> action) {
    if (namespace.isEmpty()) {
      throw new IllegalArgumentException("keyberg: the name of the namespace is empty");
    }
    EachTable<R> run = new EachTable<>(catalog, action);
    run.visit(namespace);
    if (!run.failures.isEmpty()) {
      throw run.failure(namespace);
    }
    return run.results;
  }

  private void visit(Namespace namespace) {
    catalog.listTables(namespace).stream()
        .sorted(Comparator.comparing(TableIdentifier::name))
        .forEach(this::visit);
    for (Namespace child : children(namespace)) {
      try {
        visit(child);
      } catch (RuntimeException e) {
        failures.put("the namespace " + child, e);
      }
    }
  }

  private void visit(TableIdentifier table) {
    try {
      results.add(action.apply(table));
    } catch (NoSuchIcebergTableException e) {
      // Hive may list other tables too. One that has vanished is a failure, as it may have a new
      // name.
    } catch (RuntimeException e) {
      failures.put(table.toString(), e);
    }
  }

  /** A server without nested namespaces may ignore the parent, and list those at the top. */
  private List<Namespace> children(Namespace parent) {
    return catalog.listNamespaces(parent).stream()
        .filter(child -> child.length() > parent.length())
        .filter(
            child -> Namespace.of(Arrays.copyOf(child.levels(), parent.length())).equals(parent))
        .sorted(Comparator.comparing(Namespace::toString))
        .toList();
  }

  private IllegalStateException failure(Namespace namespace) {
    StringBuilder message =
        new StringBuilder(
            "keyberg: in %s, %d failed and %d succeeded; remove the causes, and run this again"
                .formatted(namespace, failures.size(), results.size()));
    failures.entrySet().stream()
        .limit(MOST_NAMED)
        .forEach(failed -> message.append("\n  " + failed.getKey() + ": " + failed.getValue()));
    IllegalStateException all = new IllegalStateException(message.toString());
    failures.values().forEach(all::addSuppressed);
    return all;
  }
}
