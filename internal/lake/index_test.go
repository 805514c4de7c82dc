package lake_test

import (
	"errors"
	"testing"

	"github.com/keyberg/keyberg/internal/gate/holders"
	"github.com/keyberg/keyberg/internal/gate/holders/fromlake"
	"github.com/keyberg/keyberg/internal/testing/catalogtest"
)

func TestTheIndexHoldsMetadataToHivesRecord(t *testing.T) {
	dir := t.TempDir()
	path := dir + "/v1.metadata.json"
	catalogtest.WriteMetadata(t, path, catalogtest.Metadata("uuid", "sales", []byte("key")))
	recording := func(keyID string) string {
		return hiveTable("table_type", "iceberg", "metadata_location", path, "encryption.key-id", keyID)
	}
	for name, c := range map[string]struct {
		answer, keyID string
		keys          int
		err           error
	}{
		"the same key id":  {recording("sales"), "sales", 1, nil},
		"another key id":   {recording("hr"), "hr", 0, holders.ErrUnreadable},
		"no Iceberg table": {hiveTable("a", "b"), "", 0, nil},
		"no table":         {message(2, structure(2, strField(1, "db.t"))), "", 0, holders.ErrNoTable},
	} {
		opts := metastore(t, func() string { return c.answer })
		opts.Locations = []string{dir}
		opts.MaxMetadata = 1 << 20
		hive := fromlake.New(fromlake.Options{Lake: opts})
		table, err := hive.Read(t.Context(), "db.t")
		hive.Close()
		if !errors.Is(err, c.err) || table.KeyID != c.keyID || len(table.Keys) != c.keys {
			t.Errorf("%s: got %+v, %v", name, table, err)
		}
	}
}
