//go:build spark

package catalogs

import "testing"

func init() { registerRare("History", testHistory, "hive") }

// testHistory moves a table about in its history, and reads what changed.
func testHistory(t *testing.T, c *catalog) {
	table := "lake." + c.namespace + ".t"
	newest := func(column string) string {
		return c.Run(t, "SELECT string(max_by("+column+", committed_at)) FROM "+table+".snapshots")[0]
	}
	c.Run(t, orders+c.encrypted(append(c.hideMetadata(), "write.wap.enabled=true")...))
	c.Run(t, "INSERT INTO t "+marked("0", "4"))
	first := newest("snapshot_id")
	afterFirst := "TIMESTAMP '" + newest("committed_at + INTERVAL 1 MILLISECOND") + "'"
	c.Run(t, "UPDATE t SET id = 4 WHERE id = 2")
	second := newest("snapshot_id")
	c.wantIDs(t, "t TIMESTAMP AS OF "+afterFirst, "0 1 2 3")
	c.Run(t, "CALL system.create_changelog_view(table => 't', options => map('start-snapshot-id', '"+first+"'))")
	c.Want(t, "SELECT id, _change_type FROM t_changes", "2,DELETE", "4,INSERT")

	c.Run(t, "CALL system.rollback_to_snapshot('t', "+first+")")
	c.wantIDs(t, "t", "0 1 2 3")
	c.Run(t, "CALL system.set_current_snapshot('t', "+second+")")
	c.wantIDs(t, "t", "0 1 3 4")
	c.Run(t, "CALL system.rollback_to_timestamp('t', "+afterFirst+")")

	// Each staged snapshot is applied after the table has moved on, so it is written anew.
	auditor := c.fresh(t)
	auditor.Set(t, "spark.wap.id", "one")
	auditor.Run(t, "INSERT INTO t "+marked("5", "6"))
	auditor.Set(t, "spark.wap.id", "two")
	auditor.Run(t, "INSERT INTO t "+marked("6", "7"))
	c.Run(t, "REFRESH TABLE t")
	staged := newest("snapshot_id")
	c.Run(t, "ALTER TABLE t CREATE BRANCH side;\nINSERT INTO "+table+".branch_side "+marked("7", "8"))
	c.Run(t, "CALL system.fast_forward('t', 'main', 'side')")
	c.Run(t, "CALL system.cherrypick_snapshot('t', "+staged+");\nCALL system.publish_changes('t', 'one')")
	c.fresh(t).wantIDs(t, "t", "0 1 2 3 5 6 7")
	if ancestors := c.Run(t, "CALL system.ancestors_of('t')"); len(ancestors) != 4 {
		t.Errorf("want four ancestors, got %q", ancestors)
	}
	c.wantSecret(t, "t")
	c.wantSound(t, "t")
}
