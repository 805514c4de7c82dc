package io.keyberg.spark;

import static org.apache.spark.sql.types.DataTypes.IntegerType;
import static org.apache.spark.sql.types.DataTypes.LongType;
import static org.apache.spark.sql.types.DataTypes.StringType;
import static org.apache.spark.sql.types.DataTypes.TimestampType;
import static org.apache.spark.sql.types.DataTypes.createArrayType;

import io.keyberg.iceberg.EncryptTable;
import io.keyberg.iceberg.EncryptTable.Remains;
import io.keyberg.iceberg.EncryptTable.Result;
import java.sql.Timestamp;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;

/** The procedure {@code encrypt_table}. */
final class EncryptProcedure {
  private static final String KEY_ID = "key_id";
  private static final String REKEY_BEFORE = "rekey_before";

  static final SqlProcedure PROCEDURE =
      new SqlProcedure(
          "encrypt_table",
          "Encrypts existing tables in place, or rewrites them under fresh keys.",
          new StructType()
              .add(ProcedureCall.TABLE, StringType)
              .add(KEY_ID, StringType)
              .add(ProcedureCall.NAMESPACE, StringType)
              .add(REKEY_BEFORE, TimestampType),
          new StructType()
              .add("table", StringType)
              .add("status", StringType)
              .add(KEY_ID, StringType)
              .add("rewritten_files", LongType)
              .add("removed_statistics", IntegerType)
              .add("remaining_files", LongType)
              .add("remaining_bytes", LongType)
              .add("remaining_snapshots", createArrayType(LongType))
              .add("remaining_tags", createArrayType(StringType))
              .add("next_steps", StringType),
          EncryptProcedure::call);

  private EncryptProcedure() {}

  private static List<Row> call(ProcedureCall call) {
    SparkRewriter rewriter = new SparkRewriter(SparkSession.active());
    EncryptTable action =
        new EncryptTable(call.catalog().encryptingCatalog(), rewriter)
            .keyId(call.arguments().getAs(KEY_ID))
            .rekeyBefore(instant(call.arguments().getAs(REKEY_BEFORE)));
    boolean isNamed = call.arguments().getAs(ProcedureCall.TABLE) != null;
    return call.onEachTable(
        table -> {
          Result result = isNamed ? action.table(table) : action.tableOfNamespace(table);
          return row(call.catalog().name(), result);
        });
  }

  /** A setting of the session chooses between the two classes. */
  private static Instant instant(Object time) {
    return time instanceof Timestamp timestamp ? timestamp.toInstant() : (Instant) time;
  }

  private static Row row(String catalog, Result result) {
    Remains remains = result.remains();
    return RowFactory.create(
        result.table().toString(),
        result.status().name().toLowerCase(Locale.ROOT),
        result.keyId(),
        result.rewrittenFiles(),
        result.removedStatistics(),
        remains.files(),
        remains.bytes(),
        remains.snapshots().stream().map(Snapshot::snapshotId).toArray(),
        remains.tags().toArray(),
        String.join(";\n", nextSteps(quote(catalog), result.table(), remains)));
  }

  /** Returns the statements that delete what remains, and with it the history that it holds. */
  private static List<String> nextSteps(String catalog, TableIdentifier table, Remains remains) {
    List<String> steps = new ArrayList<>();
    if (remains.snapshots().isEmpty()) {
      return steps;
    }
    String name =
        Stream.concat(Stream.of(table.namespace().levels()), Stream.of(table.name()))
            .map(EncryptProcedure::quote)
            .collect(Collectors.joining(".", catalog + ".", ""));
    String literal = "'" + name.replace("\\", "\\\\").replace("'", "\\'") + "'";
    for (String tag : remains.tags()) {
      steps.add("ALTER TABLE %s DROP TAG %s".formatted(name, quote(tag)));
    }
    long last = remains.snapshots().stream().mapToLong(Snapshot::timestampMillis).max().orElse(0);
    steps.add(
        "CALL %s.system.expire_snapshots(table => %s, older_than => TIMESTAMP '%s', retain_last => 1)"
            .formatted(catalog, literal, Instant.ofEpochMilli(last + 1)));
    if (remains.partitionsInMetadata()) {
      // This commit deletes each metadata.json from before the expiry.
      steps.add(
          "ALTER TABLE %s SET TBLPROPERTIES ('write.metadata.previous-versions-max' = '1',"
                  .formatted(name)
              + " 'write.metadata.delete-after-commit.enabled' = 'true')");
    }
    steps.add("CALL %s.system.remove_orphan_files(table => %s)".formatted(catalog, literal));
    return steps;
  }

  private static String quote(String name) {
    return name.matches("[a-zA-Z_]\\w*") ? name : "`" + name.replace("`", "``") + "`";
  }
}
