//go:build spark

package catalogs

import (
	"strings"
	"testing"
)

func init() {
	register("EncryptedMetadata", testEncryptedMetadata, everyKind...)
	registerRare("HiddenLife", testHiddenLife, "glue")
	registerRare("MetadataTables", testMetadataTables, "jdbc")
}

const encryptMetadata = "keyberg.encrypt-metadata=true"

// hideMetadata returns the property that encrypts metadata.json, where the catalog allows it.
func (c *catalog) hideMetadata() []string {
	if c.kind == "rest" {
		return nil
	}
	return []string{encryptMetadata}
}

func (c *catalog) wantNoSchema(t *testing.T, table string) {
	t.Helper()
	for _, text := range []string{secretColumn, "added-records"} {
		if paths := c.filesWith(t, table, text); paths != nil {
			t.Errorf("%q is in %q", text, paths)
		}
	}
}

func testEncryptedMetadata(t *testing.T, c *catalog) {
	if c.kind == "rest" {
		c.WantFailure(t, orders+c.encrypted(encryptMetadata), "a REST server writes that file itself")
		c.Want(t, "SHOW TABLES")
		return
	}
	c.Run(t, orders+c.encrypted(encryptMetadata)+";\nINSERT INTO t "+marked("0", "2"))
	before := c.vault.Calls()
	c.Run(t, "INSERT INTO t "+marked("2", "3")+";\nALTER TABLE t ADD COLUMN more INT")
	c.fresh(t).wantIDs(t, "t", "0 1 2")
	if calls := c.vault.Calls() - before; calls != 0 {
		t.Errorf("two commits and a new reader took %d calls to Vault", calls)
	}
	c.wantSecret(t, "t")
	c.wantNoSchema(t, "t")
	c.wantSound(t, "t")

	c.Run(t, "ALTER TABLE t UNSET TBLPROPERTIES ('keyberg.encrypt-metadata')")
	if paths := c.filesWith(t, "t", secretColumn); len(paths) != 1 {
		t.Errorf("want the column's name in the newest metadata.json alone, found it in %q", paths)
	}
}

func testHiddenLife(t *testing.T, c *catalog) {
	if c.kind == "rest" {
		t.Skip("a REST server writes metadata.json itself")
	}
	testLife(t, c, encryptMetadata)
}

// testMetadataTables hides metadata.json, since the executors read that file for some of these tables.
func testMetadataTables(t *testing.T, c *catalog) {
	c.Run(t, orders+c.encrypted(append(c.hideMetadata(), "write.delete.mode=merge-on-read")...))
	c.Run(t, "INSERT INTO t "+marked("0", "4")+";\nDELETE FROM t WHERE id = 2")
	reader := c.fresh(t)
	for name, count := range map[string]int{
		"history": 2, "snapshots": 2, "refs": 1, "metadata_log_entries": 3, "partitions": 2, "position_deletes": 1,
		"entries": 3, "files": 3, "data_files": 2, "delete_files": 1, "manifests": 2,
		"all_entries": 3, "all_files": 3, "all_data_files": 2, "all_delete_files": 1, "all_manifests": 3,
	} {
		rows := reader.Run(t, "SELECT * FROM lake."+c.namespace+".t."+name)
		if len(rows) != count {
			t.Errorf("%s has %d rows, want %d:\n%s", name, len(rows), count, strings.Join(rows, "\n"))
		}
	}
}
