//go:build spark

package catalogs

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

const (
	// theLine is what the guard tells a user of Iceberg's own catalog.
	theLine = "set spark.sql.catalog.lake to io.keyberg.spark.KeybergCatalog"

	columns   = " (id INT, item STRING) USING iceberg "
	markerRow = " SELECT 1 AS id, '" + marker + "' AS item"
)

func init() {
	register("Guard", testGuard, "rest", "jdbc", "hadoop")
	register("GuardPaths", testGuardPaths, "hadoop")
	register("GuardHive", testGuardHive, "hive")
	register("GuardImports", testGuardImports, "rest")
}

// unchanged returns a check that no file of the namespace has come or gone.
func (c *catalog) unchanged(t *testing.T) func() {
	before := slices.Sorted(maps.Keys(c.files(t, "")))
	return func() {
		t.Helper()
		if after := slices.Sorted(maps.Keys(c.files(t, ""))); !slices.Equal(before, after) {
			t.Errorf("the files were\n%q\nand are\n%q", before, after)
		}
	}
}

// wantWriterFailure checks that one of the ways in Writers.java fails, with words in the message.
func (c *catalog) wantWriterFailure(t *testing.T, way, table, words string) {
	t.Helper()
	if _, err := c.TryJava("Writers.write", way, table, c.key); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("%s to %s should fail with %q: %v", way, table, words, err)
	}
}

// testGuard tries every way to write through a catalog that cannot encrypt. Iceberg itself stops none of them on an
// empty table.
func testGuard(t *testing.T, c *catalog) {
	c.Run(t, "CREATE TABLE t"+columns+c.encrypted("write.merge.mode=merge-on-read"))
	stock := c.stock(t)
	stock.Run(t, "CREATE TABLE source USING iceberg AS"+markerRow)
	// This table has a key id over plaintext rows, as a writer without the guard leaves it.
	stock.Run(t, "CREATE TABLE old USING iceberg TBLPROPERTIES ('format-version' = '3') AS"+markerRow)
	stock.Java(t, "Writers.setProperty", "old", "encryption.key-id", c.key)
	wantNoNewFile := c.unchanged(t)

	for _, statement := range []string{
		"INSERT INTO t" + markerRow,
		"INSERT OVERWRITE t" + markerRow,
		"WITH w AS (" + markerRow + ") INSERT INTO t SELECT * FROM w",
		"FROM source INSERT INTO t SELECT id, item INSERT INTO old SELECT id, item",
		"INSERT INTO lake." + c.namespace + ".old.branch_main" + markerRow,
		"UPDATE old SET item = 'a'",
		"DELETE FROM old WHERE id = 1",
		"DELETE FROM old WHERE id % 2 = 1",
		"DELETE FROM t",
		"TRUNCATE TABLE t",
		"MERGE INTO t USING source s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *",
		"MERGE INTO t USING source s ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *",
		"REPLACE TABLE t USING iceberg AS" + markerRow,
		"CREATE OR REPLACE TABLE t USING iceberg AS" + markerRow,
		"REPLACE TABLE source" + columns + c.encrypted(),
		"CREATE TABLE n" + columns + c.encrypted(),
		"CREATE TABLE n" + columns + "OPTIONS ('encryption.key-id' = 'k')",
		"CREATE TABLE n" + columns + "TBLPROPERTIES ('keyberg.encrypt-metadata' = 'true')",
		"CREATE TABLE n USING iceberg" + c.encrypted() + "AS" + markerRow,
		"ALTER TABLE source SET" + c.encrypted(),
		"ALTER TABLE t SET TBLPROPERTIES ('keyberg.encrypt-metadata' = 'true')",
		"ALTER TABLE old SET TBLPROPERTIES ('cherry-pick-snapshot-id' = '1')",
		"ALTER TABLE t CREATE BRANCH b",
		"CALL lake.system.rewrite_data_files(options => map('rewrite-all', 'true'), table => '$.old')",
		"CALL lake.system.rewrite_position_delete_files('$.old')",
		"CALL lake.system.rewrite_manifests('$.old')",
		"CALL lake.system.rewrite_table_path('$.old', '/', '/copy')",
		"CALL lake.system.cherrypick_snapshot('$.old', 1)",
		"CALL lake.system.publish_changes('$.old', 'w')",
		"CALL lake.system.compute_table_stats('$.old')",
		"CALL lake.system.compute_partition_stats('$.old')",
	} {
		stock.WantFailure(t, strings.ReplaceAll(statement, "$", c.namespace), theLine)
	}
	for _, way := range []string{
		"insertInto", "saveAsTable", "save", "append", "overwritePartitions", "replace", "toTable", "start",
	} {
		stock.wantWriterFailure(t, way, "t", theLine)
	}
	stock.wantWriterFailure(t, "create", "n", theLine)
	stock.wantWriterFailure(t, "compact", "old", theLine)
	for _, setting := range []string{"table-default", "table-override"} {
		c.stock(t, setting+".encryption.key-id="+c.key).WantFailure(t, "CREATE TABLE n"+columns, theLine)
	}

	stock.WantFailure(t, "ALTER TABLE t SET TBLPROPERTIES ('encryption.key-id' = 'other')", "cannot be changed")
	stock.WantFailure(t, "ALTER TABLE t UNSET TBLPROPERTIES ('encryption.key-id')", "cannot be changed")
	stock.WantFailure(t, "CREATE TABLE n"+columns+"TBLPROPERTIES ('encryption.key_id' = 'k')", "encrypts nothing")
	stock.WantFailure(t, "ALTER TABLE source SET TBLPROPERTIES ('encryption.keyid' = 'k')", "encrypts nothing")
	stock.wantWriterFailure(t, "option", "n", "as a write option")
	c.wantWriterFailure(t, "option", "n", "as a write option")
	wantNoNewFile()

	stock.Want(t, "SELECT * FROM old", "1,"+marker)
	stock.Run(t, `ALTER TABLE t SET TBLPROPERTIES ('owner.team' = 'a');
		CALL lake.system.rollback_to_timestamp('`+c.namespace+`.old', TIMESTAMP '2999-01-01');
		DROP TABLE old PURGE`)

	stock.Java(t, "Writers.setProperty", "t", "encryption.key-id")
	stock.WantFailure(t, "INSERT INTO t"+markerRow, "is missing", theLine, "key_id => '"+c.key+"'")
}

// testGuardPaths names a table by its folder, for which even our catalog uses Iceberg's own code.
func testGuardPaths(t *testing.T, c *catalog) {
	c.Run(t, "CREATE TABLE t"+columns+c.encrypted()+";\nCREATE TABLE source USING iceberg AS"+markerRow)
	// Iceberg sends every path to this catalog, which by default would look for a metastore.
	c.Java(t, "Lab.set", "spark.sql.catalog.default_iceberg", "org.apache.iceberg.spark.SparkCatalog",
		"spark.sql.catalog.default_iceberg.type", "hadoop",
		"spark.sql.catalog.default_iceberg.warehouse", t.TempDir())
	defer c.unchanged(t)()
	c.wantWriterFailure(t, "save", c.folder("t"), "not its path")
	c.wantWriterFailure(t, "start", c.folder("t"), "not its path")
}

// testGuardHive uses the one catalog of Iceberg's that encrypts, though not everything.
func testGuardHive(t *testing.T, c *catalog) {
	stock := c.stock(t)
	stock.Run(t, "CREATE TABLE t USING iceberg"+c.encrypted("format-version=3")+"AS"+markerRow)
	stock.WantFailure(t, "CALL lake.system.compute_table_stats('"+c.namespace+".t')", "statistics", theLine)
	c.wantSecret(t, "t")
	c.stock(t, "encryption.kms-impl=").WantFailure(t, "CREATE TABLE n"+columns+c.encrypted(), theLine)

	// After a rekey, Iceberg's own writer might choose the older key.
	c.encryptTable(t, "table => 't'")
	c.stock(t).WantFailure(t, "INSERT INTO t"+markerRow, "has replaced", theLine)

	// Once Hive's catalog has refused a key id, its cached table encrypts under that id all the same.
	stock.Run(t, "CREATE TABLE plain"+columns+"TBLPROPERTIES ('format-version' = '3')")
	stock.WantFailure(t, "ALTER TABLE plain SET"+c.encrypted(), "encrypt_table", theLine)
	stock.Run(t, "INSERT INTO plain VALUES (1, 'a')")
	if _, err := stock.TryJava("Writers.setProperty", "plain", "encryption.key-id", c.key); err == nil {
		t.Fatal("Hive's catalog took a key id")
	}
	stock.WantFailure(t, "INSERT INTO plain VALUES (2, 'b')", "REFRESH TABLE")
	stock.Run(t, "REFRESH TABLE plain;\nINSERT INTO plain VALUES (3, 'c')")
	c.stock(t).Want(t, "SELECT * FROM plain", "1,a", "3,c")
}

// sessionCatalog returns a session in which spark_catalog is of a class, and has the tables of the test's catalog.
func (c *catalog) sessionCatalog(t *testing.T, class string, changes map[string]string) *catalog {
	t.Helper()
	settings := c.commonSettings()
	maps.Copy(settings, changes)
	const prefix = "spark.sql.catalog.spark_catalog"
	pairs := []string{prefix, class}
	for name, value := range settings {
		if value != "" {
			pairs = append(pairs, prefix+"."+name, value)
		}
	}
	other := *c
	other.Session = c.spark.NewSession()
	other.Java(t, "Lab.set", pairs...)
	other.Run(t, "CREATE NAMESPACE IF NOT EXISTS "+c.namespace+";\nUSE "+c.namespace)
	return &other
}

// testGuardImports tries to bring plaintext files into an encrypted table, which no catalog may do. It needs session
// catalogs, since only they migrate.
func testGuardImports(t *testing.T, c *catalog) {
	const stockClass = "org.apache.iceberg.spark.SparkSessionCatalog"
	const ourClass = "io.keyberg.spark.KeybergSessionCatalog"
	stock := c.sessionCatalog(t, stockClass, nil)
	ours := c.sessionCatalog(t, ourClass, nil)
	// The session catalog's own tables may have any property.
	stock.Run(t, "CREATE TABLE sheets USING parquet AS"+markerRow+
		";\nCREATE TABLE keyed (id INT) USING parquet"+c.encrypted())
	ours.Run(t, "CREATE TABLE t"+columns+c.encrypted())
	wantNoNewFile := c.unchanged(t)

	stock.WantFailure(t, "INSERT INTO t"+markerRow, "set spark.sql.catalog.spark_catalog to "+ourClass)
	names := strings.NewReplacer("$", c.namespace, "KEYED", "properties => map('encryption.key-id', '"+c.key+"')")
	for _, session := range []*catalog{stock, ours} {
		for _, call := range []string{
			"add_files('$.t', '$.sheets')",
			"snapshot(source_table => '$.sheets', table => '$.n', KEYED)",
			"migrate(table => '$.sheets', KEYED)",
			"migrate('$.keyed')",
		} {
			session.WantFailure(t, "CALL spark_catalog.system."+names.Replace(call), "stay plaintext")
		}
	}
	c.sessionCatalog(t, ourClass, map[string]string{"table-override.encryption.key-id": c.key}).
		WantFailure(t, names.Replace("CALL spark_catalog.system.migrate('$.sheets')"), "stay plaintext")
	wantNoNewFile()
	stock.Want(t, "SELECT * FROM sheets", "1,"+marker)

	ours.Run(t, names.Replace("CALL spark_catalog.system.snapshot('$.sheets', '$.n')"))
	ours.Want(t, "SELECT * FROM n", "1,"+marker)
}
