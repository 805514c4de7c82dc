package lake_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// testWarehouse makes one in the folder w of a storage, whose root ends in a slash.
func testWarehouse(t *testing.T, opts catalog.Options, root string, put func(key string, content []byte)) {
	opts.Catalog = root + "w/"
	wantNotFound(t, "db.t", opts, "warehouse is missing", false)
	_, err := catalog.List(t.Context(), opts, []string{"*.*"})
	wantFailure(t, err, "warehouse is missing", false)

	// The last of a table's files is the current one.
	all := map[string]string{}
	for folder, table := range map[string]struct{ hint, files string }{
		"db/sound":       {"2", "v1.metadata.json v2.metadata.json"},
		"db/stale":       {"1\n", "v1.metadata.json v2.gz.metadata.json v3.metadata.json.gz v4.metadata.json"},
		"db/pruned":      {"1", "v8.metadata.json v9.metadata.json"},
		"db/gap":         {"1", "v3.metadata.json v1.metadata.json"},
		"db/no hint":     {"", "v9.metadata.json v011.metadata.json 1a-2b.metadata.json v10.gz.metadata.json"},
		"db/damaged":     {"\x00x", "v1.metadata.json v2.metadata.json.gz"},
		"db/eu/deep":     {"1", "v1.metadata.json"},
		"db/sound/inner": {"1", "v1.metadata.json"},
		"db/metadata":    {"1", "v1.metadata.json"},
		"data/t":         {"1", "v1.metadata.json"},
		"top":            {"1", "v1.metadata.json"},
	} {
		metadata := "w/" + folder + "/metadata/"
		if table.hint != "" {
			put(metadata+"version-hint.text", []byte(table.hint))
		}
		for file := range strings.FieldsSeq(table.files) {
			put(metadata+file, []byte(file))
			all[strings.ReplaceAll(folder, "/", ".")] = root + metadata + file
		}
	}
	for _, key := range []string{
		"w/db/a.b/metadata/v1.metadata.json", "w/db/foreign/metadata/00001-1a.metadata.json", "w/db/file",
		"w/db/sound/data/x/metadata/v1.metadata.json", "outside/metadata/v1.metadata.json",
	} {
		put(key, []byte("{}"))
	}
	all[`db."a.b"`] = root + "w/db/a.b/metadata/v1.metadata.json"
	all["db.foreign"] = "refused"
	s := connect(t, opts)
	wantAll(t, s, all)
	wantList(t, opts, []string{"db.s*", "*.eu.*"}, "db.eu.deep", "db.sound", "db.stale")

	found := find(t, "db.stale", opts)
	wantContent(t, found.Storage, found.MetadataPath, "v4.metadata.json")
	for _, name := range []string{"db.absent", "db.eu", "db.file", "db." + strings.Repeat("x", 300)} {
		wantNotFound(t, name, opts, "no such table", true)
	}
	for _, name := range []catalog.Name{{"..", "outside"}, {"db", "../../outside"}, {"", "top"}, {"db/eu", "deep"}} {
		if _, err := s.Find(t.Context(), name); !errors.Is(err, catalog.ErrNoTable) {
			t.Errorf("%v gives %v", name, err)
		}
	}
	put("w/db/sound/metadata/version-hint.text", []byte("3"))
	wantNotFound(t, "db.sound", opts, "names version 3", false)
}

func TestAWarehouseOnDisk(t *testing.T) {
	dir := t.TempDir()
	testWarehouse(t, catalog.Options{}, "file://"+dir+"/", putIn(t, dir))
}

func TestAWarehouseInGCS(t *testing.T) {
	g := startGCS(t, "")
	opts := catalog.Options{Properties: []string{"gcs.service.host=" + g.url, "gcs.no-auth=true"}}
	testWarehouse(t, opts, "gs://lake/", func(key string, content []byte) { g.objects.Store(key, content) })
}

func TestACopyOfAWarehouse(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/copy/db/t/metadata/v1.metadata.json", "copy")
	for address, relocation := range map[string]string{
		"file:/absent": "/absent=" + dir + "/copy", "file:" + dir + "/copy": dir + "=" + dir + "/copy",
	} {
		found := find(t, "db.t", catalog.Options{Catalog: address}, relocation)
		wantContent(t, found.Storage, found.MetadataPath, "copy")
	}
}

func TestALoopInAWarehouseIsAGap(t *testing.T) {
	dir := t.TempDir()
	testutil.Must(t, os.Symlink(".", dir+"/a"))
	wantAll(t, connect(t, catalog.Options{Catalog: "file:" + dir}), nil, strings.Repeat("a.", 32)+"a")
}

func TestALinkToNothingInAWarehouseIsAGap(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/db/t/metadata/v1.metadata.json", "{}")
	testutil.Must(t, os.Symlink(dir+"/unmounted/archive", dir+"/archive"))
	opts := catalog.Options{Catalog: "file:" + dir}
	all := map[string]string{"db.t": opts.Catalog + "/db/t/metadata/v1.metadata.json"}
	wantAll(t, connect(t, opts), all, "archive")
	wantList(t, opts, []string{"*.*"}, "db.t")
}
