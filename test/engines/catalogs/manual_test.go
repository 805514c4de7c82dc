//go:build spark

package catalogs

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/enginetest"
	"github.com/keyberg/keyberg/internal/testing/s3test"
	"github.com/keyberg/keyberg/internal/testing/sparktest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func init() {
	register("Manual", testManual, "jdbc")
	register("ManualElsewhere", testManualElsewhere, "glue")
}

const (
	backUpPage = "docs/how-to/back-up.md"

	// That page has these for a table's location, its copy, and its current metadata.
	shownLocation = "s3://lake/shop/orders"
	shownBackup   = "s3://backup/shop/orders"
	shownMetadata = "00042-….metadata.json"

	// shownLeakEnd is what the pages give for rekey_before.
	shownLeakEnd = "2026-03-01 12:00:00"
)

// runnableBlock also matches a block that is indented in a list.
var runnableBlock = regexp.MustCompile("(?ms)^ *```(sql|sh)\n(.*?)^ *```$")

// A reader follows the manual's pages, in a folder of its own.
type reader struct {
	*catalog
	dir string
}

// testManual runs the pages in the order of a table's life. Each needs the tables that those before it leave.
func testManual(t *testing.T, c *catalog) {
	r := reader{catalog: c, dir: t.TempDir()}
	for _, page := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"README", r.testReadme},
		{"EncryptExisting", r.testEncryptExisting},
		{"IcebergKeys", r.testIcebergKeys},
		{"BackUp", r.testBackUp},
		{"RetireAVersion", r.testRetireAVersion},
		{"ShredATenant", r.testShredATenant},
	} {
		t.Run(page.name, page.run)
	}
}

func (r reader) createOld(t *testing.T) {
	r.Run(t, "CREATE TABLE old USING iceberg AS SELECT 1 AS id, '"+marker+"' AS item")
}

func (r reader) now(t *testing.T) string {
	return r.Run(t, "SELECT string(now())")[0]
}

func (r reader) testReadme(t *testing.T) {
	r.createOld(t)
	r.follow(t, "README.md", "Use it from an engine")
	r.Run(t, "INSERT INTO orders VALUES (1, '"+marker+"')")
	r.wantSecret(t, "orders")
	r.wantSound(t, "old", "--snapshot", "current")
	r.Run(t, "DROP TABLE old PURGE")
}

func (r reader) testEncryptExisting(t *testing.T) {
	const page = "docs/how-to/encrypt-existing.md"
	r.createOld(t)
	r.follow(t, page, "Encrypt")
	r.follow(t, page, "Delete the plaintext")
	r.wantSecret(t, "old")

	leaked := r.keksInUse(t, "old")
	r.follow(t, page, "After a leak", shownLeakEnd, r.now(t))
	if keks := r.keksInUse(t, "old"); len(keks) != 2 {
		t.Errorf("the snapshots were under %q, and want one more key: %q", leaked, keks)
	}
	r.Want(t, "SELECT * FROM old", "1,"+marker)
}

func (r reader) testIcebergKeys(t *testing.T) {
	leaked := r.keksInUse(t, "orders")
	r.follow(t, "docs/explanation/iceberg-keys.md", "After a key-encryption key has leaked", shownLeakEnd, r.now(t))
	if keks := r.keksInUse(t, "orders"); len(keks) != 1 || slices.Contains(leaked, keks[0]) {
		t.Errorf("the snapshots were under %q, and want a new key alone: %q", leaked, keks)
	}
}

func (r reader) testBackUp(t *testing.T) {
	location, metadata := r.currentMetadata(t)
	backup := t.TempDir()
	testutil.Must(t, os.CopyFS(backup, os.DirFS(r.folder("orders"))))
	paths := []string{shownLocation, location, shownBackup, backup, shownMetadata, metadata}
	r.follow(t, backUpPage, "Back up", paths...)
	if inventory := certtest.Read(t, filepath.Join(r.dir, "inventory.json")); !strings.Contains(inventory, metadata) {
		t.Errorf("the inventory lacks %s:\n%s", metadata, inventory)
	}

	r.Run(t, "DROP TABLE orders")
	testutil.Must(t, os.RemoveAll(r.folder("orders")))
	testutil.Must(t, os.CopyFS(r.folder("orders"), os.DirFS(backup)))
	r.follow(t, backUpPage, "Restore", paths...)
	r.Want(t, "SELECT * FROM orders", "1,"+marker)
}

func (r reader) testRetireAVersion(t *testing.T) {
	key, err := r.daemon.Client().WrapKey(t.Context(), client.WrapRequest{KeyID: r.key, Plaintext: testutil.Random(16)})
	testutil.Must(t, err)
	certtest.Write(t, filepath.Join(r.dir, "wrapped.txt"), string(key.Wrapped)+"\n")
	r.shell(t, "mkdir backups; echo hello | keyberg encrypt --key-id "+r.key+" -o backups/file")

	r.vault.Rotate(r.key)
	r.purge(t)
	r.follow(t, "docs/how-to/retire-a-version.md", "")
	r.vault.Write("transit/keys/"+r.key+"/config", map[string]any{"min_decryption_version": 2})
	r.purge(t)

	r.fresh(t).Want(t, "SELECT id FROM orders UNION ALL SELECT id FROM old", "1", "1")
	if got := r.shell(t, "keyberg decrypt backups/file; head -c 9 rewrapped.txt"); got != "hello\nvault:v2:" {
		t.Errorf("the sealed file and the start of the rewrapped key are %q", got)
	}
	r.follow(t, "docs/how-to/move-kms.md", "")
}

func (r reader) testShredATenant(t *testing.T) {
	r.follow(t, "docs/how-to/shred-a-tenant.md", "")
	if files := r.filesNamed(t, "orders", "*.parquet"); files != nil {
		t.Errorf("the purge left %q", files)
	}
}

// testManualElsewhere restores a table whose paths name a bucket that does not exist.
func testManualElsewhere(t *testing.T, c *catalog) {
	const heading = "Restore elsewhere"
	path := c.objectKey("orders")
	location, backup := "s3://gone/"+path, "s3://"+s3test.Bucket+"/"+path
	setting := enginetest.Example(t, testutil.Repository(t, backUpPage), heading, "properties")
	setting = strings.NewReplacer("spark.sql.catalog.lake.", "", "OLD_BUCKET", "gone", "NEW_BUCKET", s3test.Bucket).
		Replace(strings.Join(strings.Fields(setting), "="))
	r := reader{catalog: c.fresh(t, setting), dir: t.TempDir()}
	r.Run(t, "CREATE TABLE orders USING iceberg LOCATION '"+location+"'"+c.encrypted()+"AS SELECT 1 AS id")
	_, metadata := r.currentMetadata(t)
	r.Run(t, "DROP TABLE orders")

	paths := []string{shownLocation, location, shownBackup, backup, shownMetadata, metadata,
		"s3://NEW_BUCKET/shop/restored", c.folder("restored")}
	r.follow(t, backUpPage, "Restore", paths...)
	exported := r.follow(t, backUpPage, heading, paths...)

	// The other tests' inventories could not read this table.
	r.Run(t, "DROP TABLE orders")
	if exported != `{"id":1}` {
		t.Errorf("read printed %q", exported)
	}
	c.Want(t, "SELECT * FROM restored", "1")
	c.wantSound(t, "restored")
}

// follow runs the SQL and shell blocks under a heading, or of a whole page if that is empty. They must all succeed.
// It puts the test's names for the page's, after the given pairs of old and new. It returns the last command's output.
func (r reader) follow(t *testing.T, page, heading string, pairs ...string) (output string) {
	t.Helper()
	text := certtest.Read(t, testutil.Repository(t, page))
	if heading != "" {
		_, text, _ = strings.Cut(text, "\n## "+heading+"\n")
		text, _, _ = strings.Cut(text, "\n## ")
	}
	blocks := runnableBlock.FindAllStringSubmatch(text, -1)
	if blocks == nil {
		t.Fatalf("%s has nothing to run under %q", page, heading)
	}
	names := strings.NewReplacer(slices.Concat(pairs, []string{
		"shop", r.namespace, "lake.acme", "lake." + r.namespace, "URL", "'" + r.address + "'",
		"default", r.key, "sales", r.key, "pii", r.key, "acme", r.key,
	})...)
	for _, block := range blocks {
		language, content := block[1], names.Replace(block[2])
		if language == "sh" {
			output = r.shell(t, content)
		} else {
			// A comment after the last statement is no statement.
			r.Run(t, content[:strings.LastIndex(content, ";")])
		}
	}
	return output
}

func (r reader) shell(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Dir = r.dir
	cmd.Env = slices.Concat(sparktest.AWSEnv, r.env, []string{
		"PATH=" + filepath.Dir(enginetest.Env(t, "KEYBERG_BIN")) + ":" + os.Getenv("PATH"),
		"HOME=" + r.dir,
		"KEYBERG_ADDR=" + r.daemon.Address,
	})
	return enginetest.Output(t, cmd)
}

// currentMetadata returns the location of the table "orders", and the name of its metadata.json.
func (r reader) currentMetadata(t *testing.T) (location, name string) {
	t.Helper()
	path := r.Run(t, "SELECT max_by(file, timestamp) FROM lake."+r.namespace+".orders.metadata_log_entries")[0]
	location, name, _ = strings.Cut(path, "/metadata/")
	return location, name
}

// keksInUse returns the ids of a table's key-encryption keys that have snapshots.
func (r reader) keksInUse(t *testing.T, table string) (ids []string) {
	t.Helper()
	var hierarchy struct {
		KEKs []struct {
			ID        string
			Snapshots []any
		} `json:"key_encryption_keys"`
	}
	output := r.shell(t, "keyberg-table inspect --json --catalog '"+r.address+"' "+r.namespace+"."+table)
	testutil.Must(t, json.Unmarshal([]byte(output), &hierarchy))
	for _, kek := range hierarchy.KEKs {
		if len(kek.Snapshots) > 0 {
			ids = append(ids, kek.ID)
		}
	}
	return ids
}
