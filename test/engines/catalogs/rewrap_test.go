//go:build spark

package catalogs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/enginetest"
)

func init() {
	register("Retire", testRetire, everyKind...)
	register("MoveKMS", testMoveKMS, "rest")
	register("RewrapCalls", testRewrapCalls, "hive")
}

// testRetire puts an old version of the master key out of use, while writers and two rewraps race.
func testRetire(t *testing.T, c *catalog) {
	c.Run(t, "CREATE TABLE raced USING iceberg"+c.encrypted("commit.retry.num-retries=20")+"AS SELECT 0 AS id")
	hides := fmt.Sprint(c.kind != "rest")
	c.Run(t, "CREATE TABLE idle USING iceberg"+c.encrypted("keyberg.encrypt-metadata="+hides)+"AS SELECT 0 AS id")
	oldMetadata := c.Run(t, "SELECT file FROM lake.retire.raced.metadata_log_entries")[0]
	c.vault.Rotate(c.key)
	c.wantInventory(t, 1, "2")

	const rewrap = "CALL system.rewrap_keys(table => 'raced')"
	together(t,
		c.fresh(t).runs("INSERT INTO raced VALUES (1)", rewrap, "INSERT INTO raced VALUES (2)"),
		c.fresh(t).runs("INSERT INTO raced VALUES (3)", rewrap),
		c.fresh(t).runs("INSERT INTO raced VALUES (4)", "INSERT INTO raced VALUES (5)"))
	c.wantInventory(t, 1, "2")
	c.Want(t, "CALL system.rewrap_keys(table => 'idle')", "retire.idle,rewrapped,"+c.key+",1")
	c.wantInventory(t, 0, "2")

	c.vault.Write("transit/keys/"+c.key+"/config", map[string]any{"min_decryption_version": 2})
	c.purge(t)
	status, output := c.bareTool(t, "verify", oldMetadata)
	if status == 0 || !strings.Contains(output, "KEY_DISABLED") {
		t.Errorf("the old metadata should need the old version, but verify ended with %d:\n%s", status, output)
	}
	reader := c.fresh(t)
	var reads []string
	for _, snapshot := range reader.Run(t, "SELECT snapshot_id FROM lake.retire.raced.snapshots") {
		reads = append(reads, "SELECT id, '"+snapshot+"' AS snapshot FROM raced VERSION AS OF "+snapshot)
	}
	reader.Want(t, "SELECT count(id) FROM ("+strings.Join(reads, " UNION ALL ")+") GROUP BY snapshot",
		"1", "2", "3", "4", "5", "6")
	reader.Want(t, "SELECT * FROM idle", "0")
	c.wantSound(t, "raced")
}

// wantInventory checks the exit status that tells whether the versions before minVersion may go.
func (c *catalog) wantInventory(t *testing.T, want int, minVersion string) {
	t.Helper()
	status, output := c.tool(t, "inventory", "--key-id", c.key, "--min-version", minVersion)
	if status != want {
		t.Errorf("inventory ended with status %d, want %d:\n%s", status, want, output)
	}
}

// testMoveKMS moves a table from Vault to a keyring.
func testMoveKMS(t *testing.T, c *catalog) {
	c.Run(t, "CREATE TABLE t USING iceberg"+c.encrypted()+"AS SELECT 1 AS id")
	moving := c.onKeyring(t, "[{provider: vault, key: "+c.key+"}]")
	moved := c.onKeyring(t, "[]")
	moved.WantFailure(t, "SELECT * FROM t", "BAD_CIPHERTEXT")

	moving.wantInventory(t, 1, "1")
	moving.Want(t, "CALL system.rewrap_keys(namespace => 'movekms')", "movekms.t,rewrapped,"+c.key+",1")
	moving.wantInventory(t, 0, "1")
	// This session has cached the table with its old wrapped key.
	moved.Want(t, "SELECT * FROM t", "1")
}

// onKeyring returns a fresh session with a daemon of its own, where the test's key id leads to a keyring.
func (c *catalog) onKeyring(t *testing.T, previous string) *catalog {
	t.Helper()
	// Each daemon's folder has its own keyring, so these share that of the lab.
	config := fmt.Sprintf(`
providers:
  vault: {type: vault, address: "${VAULT}", token: "${TOKEN}"}
  local: {type: keyring, path: %q}
keys:
  - {match: %s, provider: local, key: a, previous: %s}
`, c.daemon.Path(daemontest.Keyring), c.key, previous)
	token := c.vault.LeastPrivilegeToken()
	otherLab := *c.lab
	otherLab.daemon = enginetest.StartDaemon(t, config, "VAULT="+c.vault.Address, "TOKEN="+token)
	other := *c
	other.lab = &otherLab
	return other.fresh(t)
}

// testRewrapCalls covers the procedure's arguments, and the session catalog.
func testRewrapCalls(t *testing.T, c *catalog) {
	c.Run(t, "CREATE TABLE secret (id INT) USING iceberg"+c.encrypted()+";\nCREATE TABLE plain (id INT) USING iceberg")
	secret := "rewrapcalls.secret,rewrapped," + c.key + ",1"
	const versions = "SELECT count(*) FROM lake.rewrapcalls.secret.metadata_log_entries"
	c.Want(t, versions, "1")
	c.Want(t, "/* a comment */ call lake.`system`.REWRAP_KEYS('lake.rewrapcalls.secret')", secret)
	c.Want(t, versions, "2")
	c.Want(t, "CALL system.rewrap_keys(namespace => 'lake.rewrapcalls')", secret, "rewrapcalls.plain,skipped,null,0")

	for arguments, words := range map[string]string{
		"":                                      "give either table",
		"table => 'secret', namespace => 'x'":   "give either table",
		"table => ''":                           "table is empty",
		"table => 'missing'":                    "does not exist",
		"table => 'spark_catalog.default.cats'": "is in the catalog spark_catalog",
		"namespace => 'missing'":                "does not exist",
		"namespace => 'lake'":                   "namespace is empty",
	} {
		c.WantFailure(t, "CALL system.rewrap_keys("+arguments+")", words)
	}

	session := c.spark.NewSession()
	pairs := []string{"spark.sql.catalog.spark_catalog", "io.keyberg.spark.KeybergSessionCatalog"}
	for name, value := range c.commonSettings() {
		pairs = append(pairs, "spark.sql.catalog.spark_catalog."+name, value)
	}
	session.Java(t, "Lab.set", pairs...)
	session.Run(t, "INSERT INTO rewrapcalls.secret VALUES (1)")
	session.Want(t, "CALL system.rewrap_keys(table => 'rewrapcalls.secret')", secret)
	if rows := session.Run(t, "CALL system.ancestors_of('rewrapcalls.secret')"); len(rows) != 1 {
		t.Errorf("Iceberg's own procedure should find one snapshot, and found %q", rows)
	}
	c.wantSecret(t, "secret")
}
