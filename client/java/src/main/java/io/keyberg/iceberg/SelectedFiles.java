package io.keyberg.iceberg;

import com.google.common.reflect.Reflection;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.function.Predicate;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.TableScan;
import org.apache.iceberg.io.CloseableIterable;

/**
 * A table whose scans plan only some files, each with all its deletes. Iceberg's rewrite action
 * chooses files by their size and their rows alone, so this is how to choose for it.
 */
@SuppressWarnings("serial") // A BaseTable is serialized as a copy of another class.
final class SelectedFiles extends BaseTable {
  private final Predicate<FileScanTask> selected;

  SelectedFiles(BaseTable table, Predicate<FileScanTask> selected) {
    super(table.operations(), table.name(), table.reporter());
    this.selected = selected;
  }

  @Override
  public TableScan newScan() {
    return select(super.newScan());
  }

  private TableScan select(TableScan scan) {
    InvocationHandler handler = (proxy, method, arguments) -> call(scan, method, arguments);
    return Reflection.newProxy(TableScan.class, handler);
  }

  private Object call(TableScan scan, Method method, Object[] arguments) throws Throwable {
    if (method.getName().equals("planFiles")) {
      return CloseableIterable.filter(scan.planFiles(), selected);
    }
    if (method.getName().equals("planTasks")) {
      throw new UnsupportedOperationException("keyberg: a rewriter must plan with planFiles");
    }
    try {
      Object result = method.invoke(scan, arguments);
      return result instanceof TableScan refined ? select(refined) : result;
    } catch (InvocationTargetException e) {
      throw e.getCause();
    }
  }
}
