//go:build spark

package spark

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/enginetest"
)

// uncompressed leaves a plain table's strings as they are in its files.
const uncompressed = `'write.parquet.compression-codec' = 'uncompressed',
	'write.delete.parquet.compression-codec' = 'uncompressed', 'write.avro.compression-codec' = 'uncompressed'`

// create makes an encrypted table.
func (l *lab) create(t *testing.T, table, keyID string) {
	t.Helper()
	l.Run(t, fmt.Sprintf(`CREATE TABLE %s (id INT, item STRING) USING iceberg
		TBLPROPERTIES ('format-version' = '3', 'encryption.key-id' = '%s', %s)`, table, keyID, uncompressed))
}

// catalog adds a catalog with the settings of the docs' "lake", and so with the
// same tables. Each change is "name=value", or "name=" to leave a setting out.
func (l *lab) catalog(t *testing.T, name string, changes ...string) {
	t.Helper()
	l.catalogOf(t, stockHive, name, changes...)
}

// catalogOf is catalog with the settings under another heading of the docs.
func (l *lab) catalogOf(t *testing.T, heading, name string, changes ...string) {
	t.Helper()
	settings := lakeSettings(l.example(t, sparkPage, heading, "properties"))
	for _, change := range changes {
		key, value, _ := strings.Cut(change, "=")
		settings["."+key] = value
	}
	for key, value := range settings {
		if value != "" {
			l.Set(t, "spark.sql.catalog."+name+key, value)
		}
	}
}

// stockCatalog adds a catalog that has Iceberg's own AWS client, as in the docs.
func (l *lab) stockCatalog(t *testing.T, name, endpoint string) {
	t.Helper()
	changes := []string{"encryption.kms-impl=", "keyberg.address=", "kms.endpoint=" + endpoint}
	for key, value := range lakeSettings(l.example(t, sparkPage, "Without keyberg", "properties")) {
		changes = append(changes, key[1:]+"="+value)
	}
	l.catalog(t, name, changes...)
}

// lakeSettings returns the settings of the catalog "lake", without their prefix.
func lakeSettings(properties string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(properties) {
		if rest, ok := strings.CutPrefix(line, "spark.sql.catalog.lake"); ok {
			key, value, _ := strings.Cut(rest, " ")
			settings[key] = strings.TrimSpace(value)
		}
	}
	return settings
}

func (l *lab) folder(table string) string { return filepath.Join(l.Warehouse, "shop.db", table) }

// plaintextFiles runs the docs' shell check in a table's folder.
func (l *lab) plaintextFiles(t *testing.T, folder string) string {
	t.Helper()
	check := exec.Command("/bin/sh", "-c", l.example(t, sparkPage, "Check that the files are encrypted", "sh"))
	check.Dir = folder
	return enginetest.Output(t, check)
}

// keylessFiles runs the docs' SQL check on a table.
func (l *lab) keylessFiles(t *testing.T, table string) []string {
	t.Helper()
	check := l.example(t, sparkPage, "Check that the files are encrypted", "sql")
	return l.Run(t, strings.ReplaceAll(check, "lake.shop.orders", table))
}

func (l *lab) wantEncrypted(t *testing.T, table string) {
	t.Helper()
	if files := l.plaintextFiles(t, l.folder(table)); files != "" {
		t.Error(files)
	}
	if files := filesWith(t, l.Warehouse, marker); files != nil {
		t.Errorf("the marker is in %q", files)
	}
}

func (l *lab) testManual(t *testing.T) {
	l.WantFailure(t, "CREATE TABLE lake.shop.v2 (id INT) USING iceberg TBLPROPERTIES ('encryption.key-id' = 'sales')",
		"Invalid properties for v2")

	l.catalogOf(t, "Set up", "ours", "type=hive", "uri=")
	create := strings.ReplaceAll(l.example(t, sparkPage, "Create a table", "sql"), "lake.", "ours.")
	if l.IsIceberg("1.11.0") {
		l.WantFailure(t, "SHOW TABLES IN ours.shop", "needs Iceberg 1.12")
		l.create(t, "lake.shop.orders", "sales")
		l.WantFailure(t, "CALL lake.system.rewrite_manifests('shop.orders')", "plaintext", "upgrade to 1.12")
		return
	}
	l.Run(t, create)
	l.Want(t, "SELECT * FROM lake.shop.orders", "1,apple", "2,pear")
	l.wantEncrypted(t, "orders")
	if files := l.keylessFiles(t, "lake.shop.orders"); len(files) > 0 {
		t.Errorf("these files have no key: %q", files)
	}
}

func (l *lab) testTableLife(t *testing.T) {
	const table, a, b = "lake.shop.life", marker + "-a", marker + "-b"
	history := map[string][]string{} // rows by snapshot
	commit := func(statement string, rows ...string) {
		t.Helper()
		l.Run(t, statement)
		history[l.Run(t, "SELECT snapshot_id FROM "+table+".refs")[0]] = rows
	}

	l.create(t, table, "rotated")
	commit("INSERT INTO "+table+" VALUES (1, '"+a+"'), (2, '"+a+"'), (3, '"+a+"'), (4, '"+a+"')",
		"1,"+a, "2,"+a, "3,"+a, "4,"+a)
	commit("MERGE INTO "+table+" t USING (VALUES (2, '"+b+"'), (5, '"+b+"') AS v (id, item)) s ON t.id = s.id"+
		" WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
		"1,"+a, "2,"+b, "3,"+a, "4,"+a, "5,"+b)

	l.vault.Rotate("rotated")
	l.purge(t)
	mode, vectors := "merge-on-read", "1"
	if l.IsIceberg("1.11.0") { // which loses a deletion vector's key
		mode, vectors = "copy-on-write", "0"
	}
	l.Run(t, "ALTER TABLE "+table+" SET TBLPROPERTIES ('write.delete.mode' = '"+mode+"')")
	commit("DELETE FROM "+table+" WHERE id = 3", "1,"+a, "2,"+b, "4,"+a, "5,"+b)
	l.Want(t, "SELECT count(*) FROM "+table+".delete_files", vectors)
	last := []string{"1," + a, "2," + b, "4," + a, "5," + b, "6," + b}
	commit("INSERT INTO "+table+" VALUES (6, '"+b+"')", last...)
	commit("CALL lake.system.rewrite_data_files(table => 'shop.life', options => map('rewrite-all', 'true'))", last...)
	l.Want(t, "SELECT count(*) FROM "+table+".data_files", "1")
	l.wantEncrypted(t, "life")

	// Neither a new catalog nor the purged daemon knows a key, so Vault must.
	l.catalog(t, "reader")
	l.purge(t)
	decrypts := l.vault.CallsTo("transit/decrypt/rotated")
	if len(history) != 5 {
		t.Errorf("five commits made the snapshots %q", history)
	}
	for snapshot, rows := range history {
		l.Want(t, "SELECT * FROM reader.shop.life VERSION AS OF "+snapshot, rows...)
	}
	if got := l.vault.CallsTo("transit/decrypt/rotated") - decrypts; got != 1 {
		t.Errorf("reading every snapshot asked Vault %d times, want once", got)
	}
	l.Want(t, "SELECT count(DISTINCT reference_snapshot_id) FROM "+table+".all_manifests", "5")

	l.Run(
		t,
		"CALL lake.system.expire_snapshots(table => 'shop.life', older_than => TIMESTAMP '2999-01-01', "+
			"retain_last => 1)",
	)
	l.Want(t, "SELECT count(*) FROM "+table+".snapshots", "1")
	if files, _ := filepath.Glob(filepath.Join(l.folder("life"), "data", "*.parquet")); len(files) != 1 {
		t.Errorf("expiry left the data files %q, want one", files)
	}
	l.Want(t, "SELECT * FROM "+table, last...)
	l.wantEncrypted(t, "life")

	// Even a snapshot made after the rotation needs the master key's old version.
	l.vault.Write("transit/keys/rotated/config", map[string]any{"min_decryption_version": 2})
	l.purge(t)
	l.catalog(t, "late")
	l.WantFailure(t, "SELECT * FROM late.shop.life", "KEY_DISABLED")
}

// testOtherCatalog sees the guard load from spark.jars. Its plain table is the
// control for every search for plaintext: each must find it here.
func (l *lab) testOtherCatalog(t *testing.T) {
	warehouse := t.TempDir()
	l.catalog(t, "hadoop", "type=hadoop", "warehouse="+warehouse)
	l.WantFailure(t, "CREATE TABLE hadoop.shop.t (id INT) USING iceberg TBLPROPERTIES ('encryption.key-id' = 'sales')",
		"set spark.sql.catalog.hadoop to io.keyberg.spark.KeybergCatalog")
	l.Run(t, "CREATE TABLE hadoop.shop.plain (id INT, item STRING) USING iceberg TBLPROPERTIES ("+uncompressed+")")
	l.Run(t, "INSERT INTO hadoop.shop.plain VALUES (1, '"+marker+"')")

	data := filepath.Join(warehouse, "shop", "plain", "data")
	if filesWith(t, data, marker) == nil {
		t.Error("the search misses the marker in a plain table")
	}
	if l.plaintextFiles(t, data) == "" {
		t.Error("the docs' shell check passes a plain table")
	}
	if len(l.keylessFiles(t, "hadoop.shop.plain")) == 0 {
		t.Error("the docs' SQL check passes a plain table")
	}
}

func (l *lab) testRefusals(t *testing.T) {
	l.create(t, "lake.shop.guarded", "sales")
	l.Run(t, "INSERT INTO lake.shop.guarded VALUES (1, 'a')")

	l.catalog(t, "analyst", "keyberg.user=analyst")
	l.WantFailure(t, "SELECT * FROM analyst.shop.guarded", denied, "analyst", "sales")
	l.WantFailure(t, "INSERT INTO analyst.shop.guarded VALUES (2, 'b')", denied, "analyst", "sales")

	l.create(t, "lake.shop.mistyped", "sails")
	l.WantFailure(t, "INSERT INTO lake.shop.mistyped VALUES (1, 'a')", "KEY_NOT_FOUND", "sails")

	l.catalog(t, "warm", "keyberg.wait=2s")
	l.catalog(t, "cold", "keyberg.wait=1s")
	l.Want(t, "SELECT * FROM warm.shop.guarded", "1,a")
	l.daemon.Kill()
	defer l.daemon.Start()
	l.WantFailure(t, "SELECT * FROM cold.shop.guarded", unreachable, l.daemon.Address)
	// This driver has the key. Executors need none for rows, and ask for their
	// own to read manifest lists.
	l.Want(t, "SELECT * FROM warm.shop.guarded", "1,a")
	l.WantFailure(t, "SELECT path FROM warm.shop.guarded.all_manifests", "Lost task", unreachable)
}

func (l *lab) testStockClient(t *testing.T) {
	l.stockCatalog(t, "aws", l.aws.Endpoint)
	l.exchange(t, "lake", "aws", "alias/sales")
	l.exchange(t, "aws", "lake", "alias/sales")
}

func (l *lab) testListener(t *testing.T) {
	l.stockCatalog(t, "listener", l.listener)
	l.exchange(t, "listener", "lake", "stock")
	l.exchange(t, "lake", "listener", "stock")
	if got := l.vault.CallsTo("transit/encrypt/stock"); got != 2 {
		t.Errorf("Vault wrapped %d keys for two tables", got)
	}

	l.create(t, "listener.shop.forbidden", "sales")
	l.WantFailure(t, "INSERT INTO listener.shop.forbidden VALUES (1, 'a')", "anonymous", "sales")
}

// exchange has one catalog begin a table, and another read it and add to it.
func (l *lab) exchange(t *testing.T, first, second, keyID string) {
	t.Helper()
	name := first + "_to_" + second
	l.create(t, first+".shop."+name, keyID)
	l.Run(t, "INSERT INTO "+first+".shop."+name+" VALUES (1, '"+marker+"')")
	l.purge(t)
	l.Run(t, "INSERT INTO "+second+".shop."+name+" VALUES (2, 'b')")
	l.Want(t, "SELECT * FROM "+second+".shop."+name, "1,"+marker, "2,b")
	l.Want(t, "SELECT count(path) FROM "+second+".shop."+name+".all_manifests", "3")
	l.wantEncrypted(t, name)
}
