//go:build spark

package spark

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/testing/enginetest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const hierarchyPage = "../../../docs/explanation/iceberg-keys.md"

// testLeaks tries the claims of the page on the key hierarchy, but for those about keyberg's procedures.
func (l *lab) testLeaks(t *testing.T) {
	const master, old = "leaked", "leaky"
	oldestVersion := func(version int) {
		l.vault.Write("transit/keys/"+master+"/config", map[string]any{"min_decryption_version": version})
		l.purge(t)
	}
	dataFiles := func() []string {
		files, _ := filepath.Glob(filepath.Join(l.folder(old), "data", "*.parquet"))
		return files
	}

	l.vault.CreateKey(master)
	l.create(t, "lake.shop."+old, master)
	l.Run(t, "INSERT INTO lake.shop."+old+" VALUES (1, 'a')")
	kekID := l.hierarchy(t, old).KEKs[0].ID
	kek, err := l.daemon.Client().UnwrapKey(t.Context(),
		client.UnwrapRequest{KeyID: master, Wrapped: l.encryptionKey(t, old, kekID).Wrapped})
	testutil.Must(t, err)
	wantSameKEK := func(after string, snapshots int) {
		t.Helper()
		got := l.hierarchy(t, old).KEKs[0]
		if got.ID != kekID || got.Version != "1" || len(got.Snapshots) != snapshots {
			t.Errorf("after %s, want %d snapshots under %s of version 1: %+v", after, snapshots, kekID, got)
		}
		if !l.opensNewest(t, old, kek.Plaintext) {
			t.Errorf("after %s the old key-encryption key does not open the newest snapshot", after)
		}
	}

	// Not even a catalog that has cached nothing makes a new key after a rotation.
	l.vault.Rotate(master)
	l.purge(t)
	l.catalog(t, "restarted")
	l.Run(t, "INSERT INTO restarted.shop."+old+" VALUES (2, 'b');\nREFRESH TABLE lake.shop."+old)
	wantSameKEK("a rotation", 2)

	query := "SELECT hex(key_metadata) FROM lake.shop." + old + ".data_files"
	oldKeys, oldFiles := l.Run(t, query), dataFiles()
	if len(oldFiles) != 2 || len(oldKeys) != 2 || oldKeys[0] == oldKeys[1] {
		t.Fatalf("want two files with a key each, found %q and %d keys", oldFiles, len(oldKeys))
	}
	cure := l.example(t, hierarchyPage, "After a file's key has leaked", "sql")
	l.Run(t, strings.ReplaceAll(cure, "shop.orders", "shop."+old))
	if keys := l.Run(t, query); len(keys) != 1 || slices.Contains(oldKeys, keys[0]) {
		t.Errorf("the rewrite left %d file keys, and should leave one that is new", len(keys))
	}
	for _, file := range oldFiles {
		if _, err := os.Stat(file); !os.IsNotExist(err) {
			t.Errorf("expiry left %s: %v", file, err)
		}
	}
	wantSameKEK("a rewrite and expiry", 1)
	l.wantSound(t, l.metadata(t, old))

	oldestVersion(2)
	l.catalog(t, "retired")
	l.WantFailure(t, "SELECT * FROM retired.shop."+old, "KEY_DISABLED")
	output, err := l.tool(t, "read", l.metadata(t, old)).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "KEY_DISABLED") {
		t.Errorf("read should fail for the retired version: %v\n%s", err, output)
	}

	// Vault can bring the version back, and the table with it.
	oldestVersion(1)
	rows := enginetest.Output(t, l.tool(t, "read", "--format", "jsonl", l.metadata(t, old)))
	if strings.Count(rows, "\n") != 1 {
		t.Errorf("want two rows, got %s", rows)
	}
	l.Run(t, "DROP TABLE lake.shop."+old+" PURGE")
	if files := dataFiles(); len(files) > 0 {
		t.Errorf("the purge left %q", files)
	}
}

// An encryptionKey is an entry of encryption-keys in metadata.json.
type encryptionKey struct {
	ID         string `json:"key-id"`
	Wrapped    []byte `json:"encrypted-key-metadata"`
	Properties map[string]string
}

func (l *lab) encryptionKey(t *testing.T, name, id string) encryptionKey {
	t.Helper()
	var metadata struct {
		Keys []encryptionKey `json:"encryption-keys"`
	}
	testutil.Must(t, json.Unmarshal(readFile(t, l.metadata(t, name)), &metadata))
	i := slices.IndexFunc(metadata.Keys, func(key encryptionKey) bool { return key.ID == id })
	if i < 0 {
		t.Fatalf("%s has no key %s", name, id)
	}
	return metadata.Keys[i]
}

// opensNewest tells whether kek decrypts the key of a table's newest manifest list.
func (l *lab) opensNewest(t *testing.T, name string, kek []byte) bool {
	t.Helper()
	own := l.hierarchy(t, name).KEKs[0]
	sealed := l.encryptionKey(t, name, own.Snapshots[len(own.Snapshots)-1].KeyID).Wrapped
	block, err := aes.NewCipher(kek)
	testutil.Must(t, err)
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	testutil.Must(t, err)
	_, err = gcm.Open(nil, nil, sealed, []byte(l.encryptionKey(t, name, own.ID).Properties["KEY_TIMESTAMP"]))
	return err == nil
}
