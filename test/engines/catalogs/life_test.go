//go:build spark

package catalogs

import (
	"slices"
	"strings"
	"testing"
)

func init() {
	register("Life", func(t *testing.T, c *catalog) { testLife(t, c) }, everyKind...)
	register("Replace", testReplace, everyKind...)
	register("Race", testRace, everyKind...)
	registerRare("Views", testViews, "rest")
	registerRare("Import", testImport, "jdbc")
}

const (
	// secretColumn is a name that only an encrypted metadata.json hides.
	secretColumn = "diagnosis"
	// orders begins the statement that makes the table t.
	orders = "CREATE TABLE t (id INT, region STRING, " + secretColumn + " STRING) USING iceberg PARTITIONED BY (region)"
	// farFuture is later than every snapshot and file.
	farFuture = "TIMESTAMP '2200-01-01 00:00:00'"
)

// marked returns a query for rows of t with the ids from first up to end, in two partitions.
func marked(first, end string) string {
	return "SELECT int(id) AS id, concat('" + marker + "-', id % 2) AS region, '" + marker + "' AS " + secretColumn +
		" FROM range(" + first + ", " + end + ", 1, 1)"
}

// wantIDs checks the ids in a table, given in order with spaces between them. Each row must have the marker.
func (c *catalog) wantIDs(t *testing.T, from, ids string) {
	t.Helper()
	query := "SELECT id FROM " + from + " WHERE startswith(" + secretColumn + ", '" + marker + "')"
	c.Want(t, query, strings.Fields(ids)...)
}

// testLife takes a table from its CREATE to its purge. It looks at the files before each step that deletes some.
func testLife(t *testing.T, c *catalog, properties ...string) {
	check := func() {
		t.Helper()
		c.wantSecret(t, "t")
		c.wantSound(t, "t")
		if slices.Contains(properties, encryptMetadata) {
			c.wantNoSchema(t, "t")
		}
	}
	c.Run(t, orders+c.encrypted(properties...))
	c.Want(t, "SHOW TBLPROPERTIES t ('format-version')", "format-version,3")
	writeAndChange(t, c)
	c.Run(t, "CALL system.compute_table_stats('t');\nCALL system.compute_partition_stats('t')")
	// The second time, Iceberg reads the first file and adds to it.
	c.Run(t, "INSERT INTO t "+marked("20", "22")+";\nCALL system.compute_partition_stats('t')")
	const ids = "0 1 3 4 5 6 7 8 20 21"
	c.fresh(t).wantIDs(t, "t", ids)
	if count := c.fresh(t).Java(t, "Life.recordsInPartitionStatistics", "t"); count[0] != "11" {
		t.Errorf("the partition statistics count %s records, and the data files have 11", count[0])
	}
	check()

	compact(t, c)
	check()
	cleanUp(t, c)
	c.fresh(t).wantIDs(t, "t", ids)
	check()

	name := "t"
	if c.kind != "hadoop" { // which cannot rename
		name = "renamed"
		c.Run(t, "ALTER TABLE t RENAME TO "+c.namespace+".renamed;\nINSERT INTO renamed "+marked("30", "31"))
		c.fresh(t).wantIDs(t, name, ids+" 30")
		c.wantSound(t, name)
	}
	c.Run(t, "DROP TABLE "+name+" PURGE")
	c.Want(t, "SHOW TABLES")
	if left := c.filesNamed(t, "", "*"); left != nil {
		t.Errorf("the purge left %q", left)
	}
}

// writeAndChange leaves t with the ids 0 to 8, of which a deletion vector hides 2.
func writeAndChange(t *testing.T, c *catalog) {
	c.Run(t, "INSERT INTO t "+marked("0", "8")+";\nALTER TABLE t CREATE TAG first")
	c.Run(t, "MERGE INTO t USING ("+marked("7", "9")+") s ON t.id = s.id "+
		"WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *")
	c.Run(t, "ALTER TABLE t SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');\nDELETE FROM t WHERE id = 2")
	c.Want(t, "SELECT file_format FROM lake."+c.namespace+".t.delete_files", "PUFFIN")
	c.Run(t, "ALTER TABLE t CREATE BRANCH side;\nINSERT INTO lake."+c.namespace+".t.branch_side "+marked("9", "10"))
	c.wantIDs(t, "t VERSION AS OF 'side'", "0 1 3 4 5 6 7 8 9")
	c.wantIDs(t, "t VERSION AS OF 'first'", "0 1 2 3 4 5 6 7")
}

// wantWork runs a procedure, whose first column counts the files that it worked on.
func (c *catalog) wantWork(t *testing.T, call string) {
	t.Helper()
	if rows := c.Run(t, "CALL system."+call); len(rows) != 1 || strings.HasPrefix(rows[0], "0,") {
		t.Errorf("%s did nothing: %q", call, rows)
	}
}

func compact(t *testing.T, c *catalog) {
	const all = "(table => 't', options => map('rewrite-all', 'true'))"
	// Iceberg finds nothing to do in a table whose deletes are all vectors.
	c.Run(t, "CALL system.rewrite_position_delete_files"+all)
	c.wantWork(t, "rewrite_manifests('t')")
	c.wantWork(t, "rewrite_data_files"+all)
	c.Run(t, "CALL system.compute_table_stats('t');\nCALL system.compute_partition_stats('t')")
}

func cleanUp(t *testing.T, c *catalog) {
	c.Run(t, "ALTER TABLE t DROP TAG first;\nALTER TABLE t DROP BRANCH side")
	c.wantWork(t, "expire_snapshots(table => 't', older_than => "+farFuture+")")
	for _, pattern := range []string{"partition-stats-*", "*.stats"} {
		if left := c.filesNamed(t, "t", pattern); len(left) != 1 {
			t.Errorf("expiry should leave one file like %s, and left %q", pattern, left)
		}
	}

	c.Java(t, "Life.writeOrphan", "t", c.folder("t")+"/data/orphan")
	// Without these, the procedure spares the files of the last day.
	c.Set(t, "spark.sql.legacy.setCommandRejectsSparkCoreConfs", "false")
	c.Set(t, "spark.testing", "true")
	options := "older_than => " + farFuture
	if c.s3 != nil {
		options += ", prefix_listing => true"
	}
	removed := c.Run(t, "CALL system.remove_orphan_files(table => 't', "+options+")")
	if len(removed) != 1 || !strings.HasSuffix(removed[0], "/data/orphan") {
		t.Errorf("want only the orphan removed, got %q", removed)
	}
}

func testReplace(t *testing.T, c *catalog) {
	const table = " TABLE t USING iceberg PARTITIONED BY (region) "
	c.Run(t, "CREATE OR REPLACE"+table+c.encrypted()+"AS "+marked("0", "2")+";\nALTER TABLE t CREATE TAG first")
	c.Run(t, "REPLACE"+table+c.encrypted()+"AS "+marked("2", "4"))
	// A table keeps its key id, and its hidden partition values, when the statement names none.
	c.Run(t, "CREATE OR REPLACE"+table+"AS "+marked("4", "6"))
	c.Set(t, "spark.sql.sources.partitionOverwriteMode", "dynamic")
	c.Run(t, "INSERT OVERWRITE t "+marked("6", "7"))
	c.WantFailure(t, "REPLACE"+table+"TBLPROPERTIES ('encryption.key-id' = 'other') AS "+marked("8", "9"),
		"cannot be changed")
	reader := c.fresh(t)
	reader.wantIDs(t, "t", "5 6")
	reader.wantIDs(t, "t VERSION AS OF 'first'", "0 1")
	c.wantSecret(t, "t")
	c.wantSound(t, "t")

	c.WantFailure(t, "CREATE TABLE keyless USING iceberg TBLPROPERTIES ('encryption.key-id' = 'none') AS "+
		marked("0", "1"), "none")
	c.Want(t, "SHOW TABLES LIKE 'keyless'")
	if files := c.filesNamed(t, "keyless", "*"); files != nil {
		t.Errorf("a key that does not exist left %q", files)
	}
}

// testRace has two sessions insert, while a third commits a transaction that the others have surely overtaken.
func testRace(t *testing.T, c *catalog) {
	c.Run(t, orders+c.encrypted("commit.retry.num-retries=30", "commit.retry.max-wait-ms=500"))
	insert := func(first, end string) string { return "INSERT INTO t " + marked(first, end) }
	c.Run(t, insert("0", "2"))
	late := c.fresh(t)
	together(t,
		c.runs(insert("10", "11"), insert("11", "12"), insert("12", "13")),
		c.fresh(t).runs(insert("20", "21"), insert("21", "22"), insert("22", "23")),
		func() error {
			_, err := late.TryJava("Life.deleteAround", "t", "0", insert("30", "31"))
			return err
		})
	c.fresh(t).wantIDs(t, "t", "1 10 11 12 20 21 22 30")
	c.wantSecret(t, "t")
	c.wantSound(t, "t")
}

func testViews(t *testing.T, c *catalog) {
	if c.kind == "hadoop" || c.kind == "glue" {
		t.Skip("this catalog has no views")
	}
	c.Run(t, orders+c.encrypted()+";\nINSERT INTO t "+marked("0", "4"))
	c.Run(t, "CREATE VIEW v AS SELECT * FROM t WHERE id < 1;\nCREATE OR REPLACE VIEW v AS SELECT * FROM t WHERE id > 1")
	c.Run(t, "ALTER VIEW v RENAME TO lake."+c.namespace+".w")
	c.fresh(t).wantIDs(t, "w", "2 3")
	c.Want(t, "SHOW VIEWS", c.namespace+",w,false")
	c.wantSecret(t, "")
	c.Run(t, "DROP VIEW w")
	c.Want(t, "SHOW VIEWS")
}

// testImport tries the procedures that take files into a table as they are.
func testImport(t *testing.T, c *catalog) {
	if c.s3 != nil {
		t.Skip("without Hadoop's S3 client, the procedures cannot write their manifests")
	}
	folder := t.TempDir() + "/source"
	source := "spark_catalog.default.import_" + c.kind
	c.Run(t, "CREATE TABLE "+source+" USING parquet LOCATION '"+folder+"' AS "+marked("0", "2"))
	c.Run(t, "CREATE TABLE t USING iceberg"+c.encrypted()+"AS "+marked("2", "3"))
	c.WantFailure(t, "CALL system.add_files('t', '`parquet`.`"+folder+"`')", "plaintext")
	c.fresh(t).wantIDs(t, "t", "2")
	c.wantSecret(t, "t")
	c.wantSound(t, "t")

	c.WantFailure(t, "CALL system.snapshot(source_table => '"+source+"', table => 'lake."+c.namespace+".copy', "+
		"properties => map('encryption.key-id', '"+c.key+"'))", "plaintext")
	c.Want(t, "SHOW TABLES LIKE 'copy'")
}
