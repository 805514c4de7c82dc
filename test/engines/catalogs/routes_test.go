//go:build spark

package catalogs

import (
	"testing"

	"github.com/keyberg/keyberg/internal/testing/enginetest"
)

func init() { register("Routes", testRoutes, "rest", "hive") }

const routesConfig = `
providers:
  vault: {type: vault, address: "${VAULT}", token: "${TOKEN}"}
keys:
  - {match: "${KEY}", provider: vault, tables: [routes.fresh, routes.old, routes.later]}
  - {match: "*", provider: vault}
catalog: {url: "${CATALOG}", locations: ["${WAREHOUSE}"]}
`

// testRoutes has a daemon's route, and no property, say which tables are encrypted.
func testRoutes(t *testing.T, c *catalog) {
	const rows = " USING iceberg AS SELECT 1 AS id, '" + marker + "' AS v"
	const plain = "but it is not encrypted"
	c.Run(t, "CREATE TABLE old"+rows)
	daemon := enginetest.StartDaemon(t, routesConfig,
		"VAULT="+c.vault.Address, "TOKEN="+c.vault.LeastPrivilegeToken(), "KEY="+c.key,
		"CATALOG="+c.address, "WAREHOUSE="+c.warehouse)
	routed := c.fresh(t, "keyberg.address="+daemon.Address)

	name := "fresh"
	if c.kind == "hive" {
		// The metastore keeps this name in lower case.
		name = "Fresh"
	}
	routed.Run(t, "CREATE TABLE "+name+rows)
	routed.Want(t, "SHOW TBLPROPERTIES fresh ('encryption.key-id')", "encryption.key-id,"+c.key)
	routed.WantFailure(t, "CREATE TABLE later (id INT) USING iceberg TBLPROPERTIES ('encryption.key-id' = 'other')",
		c.key, `has the key id "other"`)

	routed.Want(t, "SELECT id FROM old", "1")
	routed.WantFailure(t, "INSERT INTO old VALUES (2, 'b')", plain, "encrypt_table")
	routed.WantFailure(t, "CREATE OR REPLACE TABLE old"+rows, plain, "encrypt_table")
	routed.WantFailure(t, "ALTER TABLE old RENAME TO routes.later", plain, "encrypt_table")
	routed.Run(t, "CALL system.encrypt_table(table => 'old');\nINSERT INTO old VALUES (2, 'b')")
	routed.Want(t, "SELECT id FROM old", "1", "2")

	routed.Run(t, "CREATE TABLE free"+rows)
	daemon.Kill()
	cutOff := c.fresh(t, "keyberg.address="+daemon.Address)
	cutOff.Want(t, "SELECT id FROM free", "1")
	cutOff.WantFailure(t, "INSERT INTO free VALUES (2, 'b')", "whether it must be encrypted", "UNREACHABLE")
	cutOff.Run(t, "DROP TABLE free PURGE")
}
