package scan_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// A testTable is a plain table in memory, with one snapshot whose files have any sequence numbers.
type testTable struct {
	// Storage is nil, since a scan lists nothing.
	lake.Storage
	t       testing.TB
	version int
	// schemas are oldest first, and spec 0 has no fields.
	schemas    []*iceberg.Schema
	specs      []iceberg.PartitionSpec
	properties map[string]string
	files      map[string][]byte
	manifests  []iceberg.ManifestFile
}

// A file is one to add to a testTable. It is Parquet data unless it says otherwise.
type file struct {
	path      string
	content   iceberg.ManifestEntryContent
	format    iceberg.FileFormat
	sequence  int64
	spec      int
	partition map[int]any
	stored    []byte
	rows      int64
	entry     func(*iceberg.DataFileBuilder)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// field is an optional field's JSON. Its type is a name, or JSON itself.
func field(id int, name, typ string, more ...string) string {
	if !strings.HasPrefix(typ, "{") {
		typ = `"` + typ + `"`
	}
	return fmt.Sprintf(`{"id":%d,"name":%q,"required":false,"type":%s%s}`, id, name, typ, strings.Join(more, ""))
}

func initially(value string) string { return `,"initial-default":` + value }

func structOf(fields ...string) string {
	return `{"type":"struct","fields":[` + strings.Join(fields, ",") + `]}`
}

func listOf(id int, element string) string {
	return fmt.Sprintf(`{"type":"list","element-id":%d,"element-required":false,"element":%s}`, id, element)
}

func mapOf(id int, key, value string) string {
	return fmt.Sprintf(
		`{"type":"map","key-id":%d,"key":%s,"value-id":%d,"value-required":false,"value":%s}`,
		id,
		key,
		id+1,
		value,
	)
}

func schemaOf(id int, fields ...string) *iceberg.Schema {
	return testutil.Value(iceberg.NewSchemaFromJsonFields(id, "["+strings.Join(fields, ",")+"]"))
}

func newLake(t testing.TB, version int, schemas ...*iceberg.Schema) *testTable {
	return &testTable{
		t:          t,
		version:    version,
		schemas:    schemas,
		specs:      []iceberg.PartitionSpec{*iceberg.UnpartitionedSpec},
		properties: map[string]string{},
		files:      map[string][]byte{},
	}
}

// partitionBy adds a spec whose one field has id 1000.
func (l *testTable) partitionBy(source int) {
	l.specs = append(
		l.specs,
		iceberg.NewPartitionSpecID(
			len(l.specs),
			iceberg.PartitionField{
				SourceIDs: []int{source},
				FieldID:   1000,
				Name:      "part",
				Transform: iceberg.IdentityTransform{},
			},
		),
	)
}

func parquetOf(batch arrow.RecordBatch) []byte {
	var out bytes.Buffer
	// Small row groups, so that positions run across them.
	w := testutil.Value(
		pqarrow.NewFileWriter(
			batch.Schema(),
			&out,
			parquet.NewWriterProperties(parquet.WithMaxRowGroupLength(3)),
			pqarrow.DefaultWriterProps(),
		),
	)
	check(w.Write(batch))
	check(w.Close())
	return out.Bytes()
}

func batchOf(schema *iceberg.Schema, withIDs bool, rows string) arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(
		memory.DefaultAllocator,
		testutil.Value(icetable.SchemaToArrowSchema(schema, nil, withIDs, false)),
		strings.NewReader("["+rows+"]"),
	)
	check(err)
	return batch
}

// write adds rows, in Arrow's JSON, as a Parquet file.
func (l *testTable) write(f file, schema *iceberg.Schema, rows string) {
	batch := batchOf(schema, true, rows)
	f.stored, f.rows = parquetOf(batch), cmp.Or(f.rows, batch.NumRows())
	l.add(f)
}

func (l *testTable) add(f file) {
	f.path = cmp.Or(f.path, fmt.Sprint("/file-", len(l.files)))
	l.files[f.path] = f.stored
	spec, content := l.specs[f.spec], iceberg.ManifestContentData
	if f.content != iceberg.EntryContentData {
		content = iceberg.ManifestContentDeletes
	}
	entry := testutil.Value(
		iceberg.NewDataFileBuilder(
			spec,
			f.content,
			f.path,
			cmp.Or(f.format, iceberg.ParquetFile),
			f.partition,
			nil,
			nil,
			f.rows,
			int64(len(f.stored)),
		),
	)
	if f.entry != nil {
		f.entry(entry)
	}
	var out bytes.Buffer
	w := testutil.Value(
		iceberg.NewManifestWriter(l.version, &out, spec, l.schemas[0], 1, iceberg.WithManifestWriterContent(content)),
	)
	check(
		w.Add(
			iceberg.NewManifestEntry(iceberg.EntryStatusADDED, new(int64(1)), &f.sequence, &f.sequence, entry.Build()),
		),
	)
	check(w.Close())
	l.files[f.path+".manifest"] = out.Bytes()
	l.manifests = append(
		l.manifests,
		iceberg.NewManifestFile(l.version, f.path+".manifest", int64(out.Len()), int32(f.spec), 1).
			Content(content).SequenceNum(f.sequence, f.sequence).AddedFiles(1).AddedRows(f.rows).Build(),
	)
}

// load commits the files. The snapshot has the oldest schema, a tag "old" and a branch "work".
func (l *testTable) load() *table.Table {
	l.t.Helper()
	var list bytes.Buffer
	check(iceberg.WriteManifestList(l.version, &list, 1, nil, new(int64(9)), 0, l.manifests))
	l.files["/list"] = list.Bytes()
	current := l.schemas[len(l.schemas)-1]
	snapshot := map[string]any{
		"snapshot-id":   1,
		"timestamp-ms":  1,
		"manifest-list": "/list",
		"schema-id":     l.schemas[0].ID,
	}
	metadata := map[string]any{
		"format-version":        l.version,
		"table-uuid":            "7a1d9c40-5b1e-4f0a-9d52-3c6e8b2f4a11",
		"location":              "/",
		"last-updated-ms":       1,
		"schemas":               l.schemas,
		"current-schema-id":     current.ID,
		"last-column-id":        99,
		"properties":            l.properties,
		"partition-specs":       l.specs,
		"default-spec-id":       0,
		"last-partition-id":     1000,
		"sort-orders":           json.RawMessage(`[{"order-id":0,"fields":[]}]`),
		"default-sort-order-id": 0,
		"snapshots":             []any{snapshot},
		"current-snapshot-id":   1,
		"refs": json.RawMessage(
			`{"main":{"type":"branch","snapshot-id":1},"work":{"type":"branch","snapshot-id":1},` +
				`"old":{"type":"tag","snapshot-id":1}}`,
		),
	}
	if l.version == 1 {
		metadata["schema"], metadata["partition-spec"] = current, []any{}
	} else {
		metadata["last-sequence-number"], snapshot["sequence-number"] = 9, 9
	}
	if l.version == 3 {
		metadata["next-row-id"], snapshot["first-row-id"], snapshot["added-rows"] = 99, 0, 99
	}
	l.files["/metadata"] = testutil.Value(json.Marshal(metadata))
	loaded, err := table.Load(l.t.Context(), l, "/metadata", nil)
	if err != nil {
		l.t.Fatal(err)
	}
	return loaded
}

type object struct{ *bytes.Reader }

func (object) Close() error { return nil }

func (l *testTable) Open(_ context.Context, path string) (lake.Object, error) {
	content, found := l.files[path]
	if !found {
		return nil, fs.ErrNotExist
	}
	return object{bytes.NewReader(content)}, nil
}
