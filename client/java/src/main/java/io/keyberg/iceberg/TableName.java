package io.keyberg.iceberg;

import java.util.Locale;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import org.apache.iceberg.catalog.TableIdentifier;

/** A table's name as the daemon knows it: its namespace and then the table, without the catalog. */
final class TableName {
  /** This must agree with the daemon's package tablename. */
  private static final Pattern STAGING =
      Pattern.compile("(?i)([^.])(__dbt_(tmp|backup)(_?\\d+)?|_BACKUP_)+$");

  private static final ThreadLocal<String> IN_USE = new ThreadLocal<>();

  private TableName() {}

  static String of(TableIdentifier identifier, boolean isKeptInLowerCase) {
    String name = identifier.toString();
    return isKeptInLowerCase ? name.toLowerCase(Locale.ROOT) : name;
  }

  /** Returns the name that a staging name stands for, and any other as it is. */
  static String base(String name) {
    return STAGING.matcher(name).replaceFirst("$1");
  }

  /** Names a table to the FileIO of its catalog, which all tables share, while the work runs. */
  static <T> T using(String name, Supplier<T> work) {
    String outer = IN_USE.get();
    IN_USE.set(name);
    try {
      return work.get();
    } finally {
      IN_USE.set(outer);
    }
  }

  static void using(String name, Runnable work) {
    using(
        name,
        () -> {
          work.run();
          return null;
        });
  }

  /** Returns the name that this thread is {@link #using}, or null. */
  static String inUse() {
    return IN_USE.get();
  }
}
