package catalogtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"

	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// Metadata returns as much of a metadata.json as tells a table's keys.
func Metadata(uuid, keyID string, wrapped ...[]byte) []byte {
	keys := []object{}
	for i, key := range wrapped {
		keys = append(keys, object{
			"key-id": strconv.Itoa(i), "encrypted-key-metadata": key, "encrypted-by-id": keyID,
			"properties": object{"KEY_TIMESTAMP": "1"},
		})
	}
	return testutil.Value(json.Marshal(object{
		"format-version": 3, "table-uuid": uuid, "properties": object{"encryption.key-id": keyID},
		"encryption-keys": keys,
	}))
}

// WriteMetadata puts a file in place in one step, and makes its folders.
func WriteMetadata(t testutil.TB, path string, metadata []byte) {
	t.Helper()
	testutil.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testutil.Must(t, os.WriteFile(path+".new", metadata, 0o600))
	testutil.Must(t, os.Rename(path+".new", path))
}

// Drop removes a table.
func (c *Catalog) Drop(table string) {
	c.locked(func() {
		delete(c.shelf, table)
		delete(c.answers, table)
	})
}
