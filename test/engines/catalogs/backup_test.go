//go:build spark

package catalogs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func init() { registerRare("Backup", testBackup, "jdbc") }

// testBackup copies a table's folder, loses the table, and restores it where it was.
func testBackup(t *testing.T, c *catalog) {
	c.Run(t, orders+c.encrypted(append(c.hideMetadata(), "write.delete.mode=merge-on-read")...))
	c.Run(t, "INSERT INTO t "+marked("0", "4")+";\nDELETE FROM t WHERE id = 2")
	c.Run(t, "CALL system.compute_table_stats('t');\nCALL system.compute_partition_stats('t')")
	c.WantFailure(t, "CALL system.rewrite_table_path('t', '"+c.folder("t")+"', '/elsewhere')", "ncrypt")

	metadata := c.Run(t, "SELECT max_by(file, timestamp) FROM lake."+c.namespace+".t.metadata_log_entries")[0]
	location, name, _ := strings.Cut(metadata, "/metadata/")
	backup := t.TempDir()
	for path, content := range c.files(t, "t") {
		copied := backup + strings.TrimPrefix(path, c.folder("t"))
		testutil.Must(t, os.MkdirAll(filepath.Dir(copied), 0o700))
		testutil.Must(t, os.WriteFile(copied, content, 0o600))
	}
	c.Run(t, "DROP TABLE t PURGE")
	status, output := c.bareTool(t, "verify", "--relocate", location+"="+backup, backup+"/metadata/"+name)
	if status != 0 {
		t.Errorf("verify of the copy ended with status %d:\n%s", status, output)
	}

	if c.s3 != nil {
		c.s3.PutDir(t, c.objectKey("t"), backup)
	} else {
		testutil.Must(t, os.CopyFS(c.folder("t"), os.DirFS(backup)))
	}
	restored := c.fresh(t)
	if c.kind != "hadoop" { // where the folder is the table
		restored.Run(t, "CALL system.register_table('"+c.namespace+".t', '"+metadata+"')")
	}
	restored.Run(t, "INSERT INTO t "+marked("4", "5")+";\nCALL system.compute_partition_stats('t')")
	c.fresh(t).wantIDs(t, "t", "0 1 3 4")
	c.wantSecret(t, "t")
	c.wantSound(t, "t")
}
