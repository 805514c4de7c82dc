package lake_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	gcs "google.golang.org/api/storage/v1"

	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/testing/s3test"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// wantListing takes each file as "PATH SIZE", and each folder as "PATH/".
func wantListing(t *testing.T, entries iter.Seq2[lake.Entry, error], want ...string) {
	t.Helper()
	var got []string
	for e, err := range entries {
		testutil.Must(t, err)
		if e.IsFolder {
			got = append(got, e.Path+"/")
			continue
		}
		got = append(got, fmt.Sprint(e.Path, " ", e.Size))
		if time.Since(e.Modified).Abs() > time.Hour {
			t.Errorf("%s was modified at %v", e.Path, e.Modified)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the listing has %q, want %q", got, want)
	}
}

// testListing is what every storage must pass. The root ends in a slash.
func testListing(t *testing.T, storage lake.Storage, root string, put func(key string, content []byte)) {
	for _, key := range []string{"l/a", "l/b c+%41é", "l/d e/f", "l/d e/g/h", "l2/beside"} {
		put(key, []byte("12"))
	}
	l := root + "l/"
	wantListing(t, storage.Walk(t.Context(), root+"l"), l+"a 2", l+"b c+%41é 2", l+"d e/f 2", l+"d e/g/h 2")
	wantListing(t, storage.List(t.Context(), l), l+"a 2", l+"b c+%41é 2", l+"d e/")
	for _, missing := range []string{"absent", "l/a"} {
		var last error
		for _, err := range storage.Walk(t.Context(), root+missing) {
			last = err
		}
		if !errors.Is(last, fs.ErrNotExist) {
			t.Errorf("the folder %s gives %v", missing, last)
		}
	}
	for _, err := range storage.Walk(t.Context(), l) {
		// The range would panic if the listing went on.
		testutil.Must(t, err)
		break
	}
}

func putIn(t *testing.T, dir string) func(key string, content []byte) {
	return func(key string, content []byte) {
		path := filepath.Join(dir, key)
		testutil.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testutil.Must(t, os.WriteFile(path, content, 0o600))
	}
}

func TestListingLocalFiles(t *testing.T) {
	dir := t.TempDir()
	storage := find(t, "m", catalog.Options{}).Storage
	testListing(t, storage, "file:"+dir+"/", putIn(t, dir))

	for link, target := range map[string]string{"loop": ".", "dangling": "absent", "linked": "../l/d e/g"} {
		testutil.Must(t, os.Symlink(target, dir+"/l2/"+link))
	}
	wantListing(t, storage.Walk(t.Context(), dir+"/l2"), dir+"/l2/beside 2", dir+"/l2/linked/h 2")
}

func TestAListingFollowsRelocations(t *testing.T) {
	dir := t.TempDir()
	for _, key := range []string{"copy/metadata/m", "copy/data/hidden", "rows/d"} {
		putIn(t, dir)(key, nil)
	}
	storage := find(t, "m", catalog.Options{}, "s3://b/t="+dir+"/copy", "s3://b/t/data="+dir+"/rows").Storage
	wantListing(t, storage.Walk(t.Context(), "s3a://b/t"), "s3a://b/t/metadata/m 0", "s3a://b/t/data/d 0")
	wantListing(t, storage.List(t.Context(), "s3://b/t/data"), "s3://b/t/data/d 0")
}

// list gives one entry on each page.
func (g *fakeGCS) list(w http.ResponseWriter, r *http.Request) {
	if strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") != g.token {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	if r.PathValue("bucket") != s3test.Bucket {
		http.Error(w, "The specified bucket does not exist.", http.StatusNotFound)
		return
	}
	prefix := r.FormValue("prefix")
	pages := map[string]gcs.Objects{}
	for key, content := range g.objects.Range {
		name := key.(string)
		rest, ok := strings.CutPrefix(name, prefix)
		folder, _, isDeeper := strings.Cut(rest, "/")
		if ok && isDeeper && r.FormValue("delimiter") == "/" {
			pages[prefix+folder] = gcs.Objects{Prefixes: []string{prefix + folder + "/"}}
		} else if ok {
			size := uint64(len(content.([]byte)))
			object := &gcs.Object{Name: name, Size: size, Updated: time.Now().Format(time.RFC3339)}
			pages[name] = gcs.Objects{Items: []*gcs.Object{object}}
		}
	}
	var page gcs.Objects
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		if name > r.FormValue("pageToken") {
			page = pages[name]
			page.NextPageToken = name
			break
		}
	}
	_ = json.NewEncoder(w).Encode(page)
}
