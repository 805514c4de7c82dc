package fromlake_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/gate/holders"
	"github.com/keyberg/keyberg/internal/gate/holders/fromlake"
	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/testing/catalogtest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const uniqueFile = "00001-0f8fad5b-d9cb-469f-a165-70867728950e.metadata.json"

func open(t *testing.T, url string, locations ...string) *fromlake.Catalog {
	c := fromlake.New(fromlake.Options{Lake: catalog.Options{Catalog: url, Locations: locations, MaxMetadata: 1 << 20}})
	t.Cleanup(c.Close)
	return c
}

func write(t *testing.T, path, key string) string {
	catalogtest.WriteMetadata(t, path, catalogtest.Metadata("uuid", "sales", []byte(key)))
	return path
}

// byLocation has a REST catalog name a file, and send no metadata, as the other catalogs do.
func byLocation(rest *catalogtest.Catalog, table, path string) {
	rest.Answer(table, fmt.Sprintf(`{"metadata-location": %q}`, path))
}

func wantNames(t *testing.T, c *fromlake.Catalog, want ...string) {
	t.Helper()
	names, err := c.List(t.Context())
	slices.Sort(names)
	if err != nil || !slices.Equal(names, want) {
		t.Errorf("listed %q, %v; want %q", names, err, want)
	}
}

func wantKey(t *testing.T, c *fromlake.Catalog, name, key string) {
	t.Helper()
	table, err := c.Read(t.Context(), name)
	if err != nil || len(table.Keys) != 1 || string(table.Keys[0].Wrapped) != key || table.KeyID != "sales" {
		t.Errorf("%s: got %+v, %v; want the key %q", name, table, err, key)
	}
}

func wantFailure(t *testing.T, c *fromlake.Catalog, name string, want error, says string) {
	t.Helper()
	if _, err := c.Read(t.Context(), name); !errors.Is(err, want) || !strings.Contains(err.Error(), says) {
		t.Errorf("%s: got %v; want %v with %q", name, err, want, says)
	}
}

func TestFollowsALocationOnlyUnderThePrefixes(t *testing.T) {
	dir := t.TempDir()
	allowed := dir + "/lake"
	inside := write(t, allowed+"/t/v1.metadata.json", "inside")
	outside := write(t, dir+"/lake2/v1.metadata.json", "outside")
	testutil.Must(t, errors.Join(os.Symlink(outside, allowed+"/file"), os.Symlink("../lake2", allowed+"/folder"),
		os.Symlink(inside, allowed+"/near")))
	rest := catalogtest.Start(t)
	c := open(t, rest.URL, "file://"+allowed+"/", "s3://bucket/lake")
	for _, path := range []string{inside, "file:" + inside, allowed + "/near"} {
		byLocation(rest, "sales.t", path)
		wantKey(t, c, "sales.t", "inside")
	}
	for _, path := range []string{
		outside, "file://" + outside, allowed + "/../lake2/v1.metadata.json", allowed + "/file",
		allowed + "/folder/v1.metadata.json", "fromlake.go", "file://host" + inside, "hdfs://host" + inside,
		"s3://bucket/lake/../secret", "s3://bucket/lake2/file", "s3a://bucket2/lake/file", "gs://bucket/lake/file",
	} {
		byLocation(rest, "sales.t", path)
		wantFailure(t, c, "sales.t", holders.ErrUnreadable, "not under catalog.locations")
	}

	withoutLocations := open(t, rest.URL)
	byLocation(rest, "sales.t", inside)
	wantFailure(t, withoutLocations, "sales.t", holders.ErrUnreadable, "set catalog.locations")
	rest.Register("sales.t", outside)
	wantKey(t, withoutLocations, "sales.t", "outside")
}

func TestABadTableIsUnreadable(t *testing.T) {
	dir := t.TempDir()
	rest := catalogtest.Start(t)
	c := open(t, rest.URL, dir)
	for says, metadata := range map[string][]byte{
		"catalog.max_metadata": catalogtest.Metadata(strings.Repeat("u", 1<<20), "sales"),
		"its uuid or key id":   catalogtest.Metadata(strings.Repeat("u", 1<<19), "sales"),
		"more than 100":        catalogtest.Metadata("uuid", "sales", bytes.Split(make([]byte, 101), nil)...),
		"or is damaged":        []byte(`{"format-version": []}`),
	} {
		path := filepath.Join(dir, uniqueFile)
		catalogtest.WriteMetadata(t, path, metadata)
		rest.Register("sales.t", path)
		wantFailure(t, c, "sales.t", holders.ErrUnreadable, says)
		byLocation(rest, "sales.t", path)
		wantFailure(t, c, "sales.t", holders.ErrUnreadable, says)
	}
	byLocation(rest, "sales.t", dir+"/gone")
	wantFailure(t, c, "sales.t", holders.ErrUnreadable, "is missing")
	rest.Refuse("", "sales.t")
	wantFailure(t, c, "sales.t", holders.ErrUnreadable, "403")
	wantFailure(t, c, "sales.other", holders.ErrNoTable, "")
}

func TestReadsAUniqueFileOnceAndAsksTheCatalogEachTime(t *testing.T) {
	dir := t.TempDir()
	rest := catalogtest.Start(t)
	c := open(t, rest.URL, dir)
	first := write(t, dir+"/a/"+uniqueFile, "first")
	byLocation(rest, "sales.t", first)
	wantNames(t, c, "sales.t")
	wantKey(t, c, "sales.t", "first")
	testutil.Must(t, os.Remove(first))
	wantKey(t, c, "sales.t", "first")
	byLocation(rest, "sales.t", write(t, dir+"/b/"+uniqueFile, "second"))
	wantKey(t, c, "sales.t", "second")
	rest.Drop("sales.t")
	wantFailure(t, c, "sales.t", holders.ErrNoTable, "")
}

func TestAWarehouseReusesItsFilesAndMayHoldLinks(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	write(t, elsewhere+"/metadata/v1.metadata.json", "outside")
	c := open(t, "file://"+dir, dir)
	for _, key := range []string{"first", "after a drop"} {
		write(t, dir+"/sales/t/metadata/v1.metadata.json", key)
		wantKey(t, c, "sales.t", key)
	}
	testutil.Must(t, os.Symlink(elsewhere, dir+"/sales/link"))
	wantNames(t, c, "sales.link", "sales.t")
	wantFailure(t, c, "sales.link", holders.ErrUnreadable, "not under catalog.locations")
}

func TestGapsAndOddNamesDoNotFailAListing(t *testing.T) {
	rest := catalogtest.Start(t)
	path := write(t, t.TempDir()+"/"+uniqueFile, "key")
	for _, name := range []string{"sales.a/b", "sales.c*", "sales.t", "hr.pay"} {
		rest.Register(name, path)
	}
	rest.Refuse("", "hr")
	c := open(t, rest.URL)
	wantNames(t, c, "hr.*", `sales."a/b"`, `sales.c\x2a`, "sales.t")
	wantFailure(t, c, "hr.*", holders.ErrUnreadable, "cannot be listed")
	wantFailure(t, c, `sales."a/b"`, holders.ErrUnreadable, "rename it")
	wantFailure(t, c, `sales.c\x2a`, holders.ErrUnreadable, "rename it")
	wantKey(t, c, "hr.pay", "key")

	rest.Drop("hr.pay")
	rest.Drop("sales.a/b")
	wantNames(t, c, `sales.c\x2a`, "sales.t")
	wantFailure(t, c, "hr.*", holders.ErrNoTable, "")
	wantFailure(t, c, `sales."a/b"`, holders.ErrNoTable, "")
}

func TestAnOutageMayPassAndNoCredentialsAreAskedFor(t *testing.T) {
	rest := catalogtest.Start(t)
	rest.Register("sales.t", write(t, t.TempDir()+"/"+uniqueFile, "key"))
	c := open(t, rest.URL)
	for _, down := range []bool{true, false, true, false} {
		rest.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("X-Iceberg-Access-Delegation") != "" {
				t.Error("the index has asked for credentials")
			}
			if down {
				w.WriteHeader(http.StatusTeapot)
			}
			return down
		})
		_, listErr := c.List(t.Context())
		_, err := c.Read(t.Context(), "sales.t")
		isLasting := errors.Is(err, holders.ErrUnreadable) || errors.Is(err, holders.ErrNoTable)
		if (listErr != nil) != down || (err != nil) != down || isLasting {
			t.Errorf("down is %t, and the errors are %v and %v", down, listErr, err)
		}
	}
}

func TestTablesThatTheConfigNames(t *testing.T) {
	dir := t.TempDir()
	tables := map[string]string{"sales.t": write(t, dir+"/"+uniqueFile, "key"), "sales.typo": dir + "/typo"}
	c := fromlake.New(fromlake.Options{Lake: catalog.Options{MaxMetadata: 1 << 20}, Tables: tables})
	defer c.Close()
	wantNames(t, c, "sales.t", "sales.typo")
	wantKey(t, c, "sales.t", "key")
	wantFailure(t, c, "sales.typo", holders.ErrUnreadable, "is missing")
	wantFailure(t, c, "sales.other", holders.ErrNoTable, "")
}
