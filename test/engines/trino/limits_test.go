//go:build trino

package trino

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// These tests hold the manual's list of limits. If one fails with a newer Trino, rewrite that list.

func TestTrinoDoesNotStartWithAKMSProperty(t *testing.T) {
	properties := localCatalog + "iceberg.encryption.kms-type=AWS\naws.kms.region=us-east-1\n"
	s := launch(t, map[string]string{"lake": properties}, nil, nil)
	s.AwaitLog("Configuration property 'aws.kms.region' was not used")
}

func (l *lab) testRefusals(t *testing.T) {
	l.register(t, tabletest.Write(t, tabletest.Options{Name: "in_avro", Formats: []string{table.Avro}}))
	l.register(t, tabletest.Write(t, tabletest.Options{Name: "thinned", DeletionVector: true}))
	for _, name := range []string{"in_avro", "thinned"} {
		l.wantFailure(t, "SELECT * FROM "+name, "Reading encrypted non-Parquet file is not supported")
	}

	f := l.register(t, tabletest.Write(t, tabletest.Options{Name: "kept"}))
	for _, statement := range []string{
		"INSERT INTO kept VALUES (100, 'x')",
		"UPDATE kept SET name = 'x'",
		"MERGE INTO kept USING (VALUES 1) s(id) ON kept.id = s.id WHEN MATCHED THEN DELETE",
		"DELETE FROM kept WHERE id = 1",
		"ALTER TABLE kept EXECUTE optimize",
	} {
		l.wantFailure(t, statement, "Writing to encrypted Iceberg tables is not supported")
	}
	l.wantFailure(t, "ALTER TABLE kept EXECUTE remove_orphan_files", "Error accessing manifest file")
	l.wantFailure(t, "CREATE TABLE made (id int) WITH (format_version = 3, "+
		"extra_properties = MAP(ARRAY['encryption.key-id'], ARRAY['sales']))", "Illegal keys in extra_properties")
	wantSameRows(t, l.run(t, "SELECT * FROM kept"), f.Expected(t))
}

func (l *lab) testChangesToMetadata(t *testing.T) {
	socket := tabletest.Daemon(t).Addresses[0]
	for i, c := range []struct {
		statement string
		rows      int
		verdict   string
	}{
		{"DELETE FROM $T", 0, "sound: 0 findings"},
		{"TRUNCATE TABLE $T", 0, "sound: 0 findings"},
		{"ALTER TABLE $T ADD COLUMN more int", 20, "sound: 0 findings"},
		{"ALTER TABLE $T EXECUTE optimize_manifests", 20, "sound: 0 findings"},
		{"ANALYZE $T", 20, "plaintext: statistics"},
	} {
		name := fmt.Sprint("changed_", i)
		l.register(t, tabletest.Write(t, tabletest.Options{Name: name, Snapshots: 2}))
		l.run(t, strings.ReplaceAll(c.statement, "$T", name))
		rows := l.run(t, "SELECT * FROM "+name)
		report, err := l.tableTool(t, name, "verify", "--addr", socket).CombinedOutput()
		if len(rows) != c.rows || !strings.Contains(string(report), c.verdict) {
			t.Errorf("%s leaves %d rows, and verify ends with %v:\n%s", c.statement, len(rows), err, report)
		}
	}
}

func (l *lab) testShowsFileKeys(t *testing.T) {
	f := l.register(t, tabletest.Write(t, tabletest.Options{Name: "shown"}))
	files := f.Files(t)
	want := files[len(files)-1].Key.Bytes.Reveal()
	for _, query := range []string{
		`SELECT key_metadata FROM "shown$files"`, `SELECT data_file.key_metadata FROM "shown$entries"`,
	} {
		shown, err := base64.StdEncoding.DecodeString(l.run(t, query)[0]["key_metadata"].(string))
		testutil.Must(t, err)
		if !bytes.Contains(shown, want) {
			t.Errorf("%s does not give the data file's key", query)
		}
	}
}
