//go:build spark

package catalogs

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/s3test"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// folder returns the path or URL where a table is made. The table "" stands for the whole namespace, here and below.
func (c *catalog) folder(table string) string {
	return strings.TrimSuffix(c.warehouse+"/"+c.namespace+c.namespaceSuffix+"/"+table, "/")
}

// objectKey is folder without the bucket, for a warehouse in S3.
func (c *catalog) objectKey(table string) string {
	return strings.TrimPrefix(c.folder(table), "s3://"+s3test.Bucket+"/")
}

// files returns the content of each file in a table's folder, by its path or URL.
func (c *catalog) files(t *testing.T, table string) map[string][]byte {
	t.Helper()
	if c.s3 != nil {
		return c.s3.Objects(t, c.objectKey(table)+"/")
	}
	files := map[string][]byte{}
	err := filepath.WalkDir(c.folder(table), func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil || entry.IsDir() {
			return err
		}
		files[path], err = os.ReadFile(path)
		return err
	})
	testutil.Must(t, err)
	return files
}

// filesWith returns those of a table's files that have text in their content or their path.
func (c *catalog) filesWith(t *testing.T, table, text string) (paths []string) {
	t.Helper()
	for path, content := range c.files(t, table) {
		if strings.Contains(path, text) || bytes.Contains(content, []byte(text)) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// filesNamed returns those of a table's files whose names match a pattern. It leaves out Hadoop's checksums.
func (c *catalog) filesNamed(t *testing.T, table, pattern string) (paths []string) {
	t.Helper()
	for path := range c.files(t, table) {
		if testutil.Value(filepath.Match(pattern, filepath.Base(path))) && filepath.Ext(path) != ".crc" {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// plaintextFiles returns those of a table's files that begin as plain Parquet, Avro, Puffin or ORC does.
func (c *catalog) plaintextFiles(t *testing.T, table string) (paths []string) {
	t.Helper()
	for path, content := range c.files(t, table) {
		for _, magic := range []string{"PAR1", "Obj\x01", "PFA1", "ORC"} {
			if bytes.HasPrefix(content, []byte(magic)) {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return paths
}

// wantSecret checks that a table has files, that none is plaintext, and that none shows the marker.
func (c *catalog) wantSecret(t *testing.T, table string) {
	t.Helper()
	if len(c.files(t, table)) == 0 {
		t.Errorf("%s has no files", c.folder(table))
	}
	if paths := c.filesWith(t, table, marker); paths != nil {
		t.Errorf("the marker is in %q", paths)
	}
	if paths := c.plaintextFiles(t, table); paths != nil {
		t.Errorf("these are plaintext: %q", paths)
	}
}
