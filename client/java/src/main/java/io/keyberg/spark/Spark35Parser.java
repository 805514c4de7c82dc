package io.keyberg.spark;

import com.google.common.reflect.Reflection;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Locale;
import java.util.regex.Pattern;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.parser.ParserInterface;
import org.apache.spark.sql.catalyst.parser.extensions.IcebergSparkSqlExtensionsParser;

/**
 * Lets Spark 3.5 parse calls of our procedures. It has no CALL of its own, and Iceberg's parser
 * takes only a call whose text names one of Iceberg's procedures. So this names one in a comment.
 *
 * <p>It is a proxy because a parser's other methods differ between Spark's versions.
 */
record Spark35Parser(ParserInterface next) implements InvocationHandler {
  private static final Pattern CALL =
      Pattern.compile("(?is)(?:\\s++|--[^\\n]*+|/\\*.*?\\*/)*+call\\b");
  // Iceberg would strip this before it looks, if a newline followed.
  private static final String COMMENT = "\n-- system.ancestors_of";

  /** Returns the session's parser, which is the given one unless it needs this help. */
  static ParserInterface around(SparkSession spark, ParserInterface parser) {
    String extensions = spark.sparkContext().getConf().get("spark.sql.extensions", "");
    if (!spark.version().startsWith("3.")
        || !extensions.contains("IcebergSparkSessionExtensions")) {
      return parser;
    }
    return Reflection.newProxy(ParserInterface.class, new Spark35Parser(parser));
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
    if (method.getName().equals("parsePlan") && callsOurs((String) arguments[0])) {
      return new IcebergSparkSqlExtensionsParser(next).parsePlan(arguments[0] + COMMENT);
    }
    try {
      return method.invoke(next, arguments);
    } catch (InvocationTargetException e) {
      throw e.getCause();
    }
  }

  private static boolean callsOurs(String statement) {
    if (!CALL.matcher(statement).lookingAt()) {
      return false;
    }
    String text = statement.toLowerCase(Locale.ROOT).replace("`", "");
    return Procedures.ALL.stream().anyMatch(ours -> text.contains("system." + ours.name()));
  }
}
