package verify_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/table/verify"
	"github.com/keyberg/keyberg/internal/testing/s3test"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const (
	rows          = "PAR1 rows"
	otherMetadata = `{"format-version": 2, "schemas": [{"table-uuid": 1}], "table-uuid": "another"}`
)

func put(t testing.TB, dir string, files map[string]string) {
	for name, content := range files {
		path := filepath.Join(dir, name)
		testutil.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testutil.Must(t, os.WriteFile(path, []byte(content), 0o600))
	}
}

func wantOrphans(t *testing.T, r *verify.Report, encrypted int, plaintext ...string) {
	t.Helper()
	var want []string
	for _, path := range plaintext {
		want = append(want, "plaintext orphan "+path)
	}
	if !slices.Equal(findings(r), want) || len(r.Unchecked) > 0 || r.Orphans == nil ||
		r.Orphans.EncryptedFiles != encrypted || r.Orphans.PlaintextFiles != len(plaintext) {
		t.Errorf("got %+v with %+v, want %d encrypted and %q", r, r.Orphans, encrypted, plaintext)
	}
}

func TestOnlyPlaintextOrphansAreFindings(t *testing.T) {
	fixture := tabletest.Golden(t)
	wantOrphans(t, check(t, fixture, verify.Options{Orphans: true}), 0)
	put(t, fixture.Dir, map[string]string{
		"data/.left.crc": rows, "data/a=b/left.parquet": rows, "metadata/left-m0.avro": "Obj\x01",
		"metadata/version-hint.text": "a long text, and no number", "x": "x",

		"data/a.parquet": "PARE....", "data/a.avro": "AGS1....", "metadata/flink.avro": "KBRGAUX\x01",

		"data/.a.parquet.crc": "crc\x00....", "data/_SUCCESS": "", "data_$folder$": "", "data/begun.parquet": "",
		"metadata/1f-version-hint.temp": "5", "metadata/1f.metadata.json": "KBRGMET\x01",
	})
	if r := check(t, fixture, verify.Options{}); r.Result != verify.Sound || r.Orphans != nil {
		t.Errorf("without the option: got %+v", r)
	}
	var want []string
	for _, name := range []string{"data/.left.crc", "data/a=b/left.parquet", "metadata/left-m0.avro",
		"metadata/version-hint.text", "x"} {
		want = append(want, fixture.Location+"/"+name)
	}
	whole := check(t, fixture, verify.Options{Orphans: true})
	wantOrphans(t, whole, 3, want...)

	var shards []*verify.Report
	encrypted := 0
	for i := range uint64(3) {
		opts := verify.Options{Orphans: true, Shard: verify.Shard{Index: i, Count: 3}}
		shards = append(shards, check(t, fixture, opts))
		encrypted += shards[i].Orphans.EncryptedFiles
	}
	if !slices.Equal(findings(shards...), findings(whole)) || encrypted != 3 {
		t.Errorf("the shards found %q, and %d encrypted", findings(shards...), encrypted)
	}
}

func TestFilesOfOtherSnapshotsAndSpellingsAreNoOrphans(t *testing.T) {
	fixture := tabletest.Golden(t)
	for _, location := range []string{"file:///tmp/warehouse/shop/cards/", "/tmp/warehouse/shop/cards"} {
		fixture.EditMetadata(t, func(m object) {
			m["location"] = location
			m["properties"].(object)["write.data.path"] = fixture.Location + "//data"
		})
		first := *fixture.Load(t).SnapshotByID(fixture.Snapshots[0])
		wantOrphans(t, check(t, fixture, verify.Options{Orphans: true, Snapshots: []icetable.Snapshot{first}}), 0)
	}
}

func TestOrphansOnS3(t *testing.T) {
	server := s3test.Start(t)
	fixture := tabletest.Golden(t)
	fixture.EditMetadata(t, func(m object) { m["location"] = "s3a://lake/cards" })
	location := server.PutDir(t, "cards", fixture.Dir)
	server.Put(t, "cards/data/left.parquet", []byte(rows))
	server.Put(t, "cards/data/left.avro", []byte("AGS1...."))
	server.Put(t, "cards2/beside.parquet", []byte(rows))
	opts := catalog.Options{Properties: []string{"s3.endpoint=" + server.URL}}
	testutil.Must(t, opts.Relocations.Add(fixture.Location+"="+location))
	found := testutil.Value(catalog.Find(t.Context(), location+"/"+fixture.Metadata, opts))
	loaded := testutil.Value(table.Load(t.Context(), found.Storage, found.MetadataPath, tabletest.Unwrap))
	r := verify.Run(t.Context(), loaded, verify.Options{Orphans: true})
	wantOrphans(t, r, 1, "s3a://lake/cards/data/left.parquet")
}

func TestPlaintextVersionsOfEncryptedMetadataAreFindings(t *testing.T) {
	fixture := tabletest.Golden(t)
	_, content := fixture.ReadMetadata(t)
	put(t, fixture.Dir, map[string]string{"metadata/v2.metadata.json": string(content)})
	want := []string{"plaintext metadata " + fixture.Location + "/metadata/v2.metadata.json"}
	if r := check(t, fixture, verify.Options{Orphans: true}); !slices.Equal(findings(r), want) {
		t.Errorf("got %+v", r)
	}

	plain := tabletest.Write(t, tabletest.Options{NoExpected: true})
	_, content = plain.ReadMetadata(t)
	put(t, plain.Dir, map[string]string{
		"metadata/0.metadata.json": string(content), "metadata/2.metadata.json": `{"fo`,
	})
	wantOrphans(t, check(t, plain, verify.Options{Orphans: true}), 0)
}

func TestOrphansInFoldersOutsideTheLocation(t *testing.T) {
	fixture := tabletest.Golden(t)
	data, metadata := t.TempDir(), t.TempDir()
	fixture.EditMetadata(t, func(m object) {
		m["properties"].(object)["write.data.path"] = "file://" + data + "/"
		m["properties"].(object)["write.metadata.path"] = metadata
	})
	const hash = "0011/0101/0010/01110011/"
	put(t, data, map[string]string{
		hash + "shop/cards/ours.parquet": rows, hash + "shop/other/theirs.parquet": rows, hash + "a=b/c=d/left": rows,
	})
	put(t, metadata, map[string]string{"left.avro": "Obj\x01"})
	wantOrphans(t, check(t, fixture, verify.Options{Orphans: true}), 0, metadata+"/left.avro",
		"file://"+data+"/"+hash+"a=b/c=d/left", "file://"+data+"/"+hash+"shop/cards/ours.parquet")

	testutil.Must(t, errors.Join(os.RemoveAll(data), os.RemoveAll(metadata)))
	wantOrphans(t, check(t, fixture, verify.Options{Orphans: true}), 0)
}

func TestANestedTableIsLeftOutButACopyIsNot(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write([]byte(otherMetadata))
	testutil.Must(t, errors.Join(err, w.Close()))
	fixture := tabletest.Write(t, tabletest.Options{NoExpected: true})
	_, own := fixture.ReadMetadata(t)
	put(t, fixture.Dir, map[string]string{
		"a/metadata/1.metadata.json": otherMetadata, "a/data/rows": rows, "ab/rows": rows,
		"b/metadata/1.gz.metadata.json": zipped.String(), "b/data/rows": rows,
		"c/metadata/v1.metadata.json":   string(testutil.Value(os.ReadFile(tabletest.Golden(t).MetadataPath()))),
		"c/data/rows":                   rows,
		"copy/metadata/1.metadata.json": string(own), "copy/data/rows": rows,
	})
	r := check(t, fixture, verify.Options{Orphans: true})
	wantOrphans(t, r, 0, fixture.Location+"/ab/rows", fixture.Location+"/copy/data/rows")
	if !noted(r, fixture.Location+"/a/metadata/1.metadata.json") {
		t.Errorf("got %q", r.Notes)
	}
}

func TestPlaintextInASharedFolderIsUnchecked(t *testing.T) {
	for _, other := range []string{"metadata/other.metadata.json", "data/metadata/other.metadata.json"} {
		fixture := tabletest.Write(t, tabletest.Options{NoExpected: true})
		put(t, fixture.Dir, map[string]string{other: otherMetadata})
		wantOrphans(t, check(t, fixture, verify.Options{Orphans: true}), 0)
		put(t, fixture.Dir, map[string]string{"data/whose.parquet": rows})
		r := check(t, fixture, verify.Options{Orphans: true})
		if r.Result != verify.Incomplete || r.Unchecked[0].File != fixture.Location+"/data/whose.parquet" ||
			!strings.Contains(r.Unchecked[0].Detail, other) {
			t.Errorf("%s: got %+v", other, r)
		}
	}
}

func TestOrphansCannotBeToldWithoutEveryManifestOrTheFolder(t *testing.T) {
	wantUnchecked := func(r *verify.Report, words string) {
		t.Helper()
		if r.Result != verify.Incomplete || r.Orphans != nil || r.Unchecked[0].Kind != table.Orphan ||
			!strings.Contains(r.Unchecked[0].Detail, words) {
			t.Errorf("got %+v, want %q", r, words)
		}
	}
	fixture := tabletest.Golden(t)
	loaded := fixture.Load(t)
	list := loaded.SnapshotByID(fixture.Snapshots[0]).ManifestList
	testutil.Must(t, os.Remove(fixture.Local(list)))
	current := []icetable.Snapshot{*loaded.CurrentSnapshot()}
	wantUnchecked(check(t, fixture, verify.Options{Orphans: true, Snapshots: current}), list)

	for location, words := range map[string]string{t.TempDir() + "/none": "--relocate", "hdfs://nn/t": "only local"} {
		fixture = tabletest.Golden(t)
		fixture.EditMetadata(t, func(m object) { m["location"] = location })
		wantUnchecked(check(t, fixture, verify.Options{Orphans: true}), words)
	}
}
