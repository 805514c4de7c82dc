//go:build spark

package catalogs

import (
	"slices"
	"strings"
	"testing"
)

func init() { register("Basics", testBasics, everyKind...) }

// testBasics writes one row to a table with a key and to one without. The second shows what a search can find.
func testBasics(t *testing.T, c *catalog) {
	const query = "AS SELECT 1 AS id, '" + marker + "' AS region"
	c.Run(t, "CREATE TABLE secret USING iceberg PARTITIONED BY (region)"+c.encrypted()+query)
	c.fresh(t).Want(t, "SELECT * FROM secret", "1,"+marker)
	c.wantSecret(t, "secret")
	c.wantSound(t, "secret")

	c.Run(t, "CREATE TABLE plain USING iceberg PARTITIONED BY (region) "+query)
	c.stock(t).Want(t, "SELECT * FROM plain", "1,"+marker)
	found := c.filesWith(t, "plain", marker)
	for _, part := range []string{"region=" + marker, "-m0.avro"} {
		if !slices.ContainsFunc(found, func(path string) bool { return strings.Contains(path, part) }) {
			t.Errorf("the marker should be in a file like %s, and is in %q", part, found)
		}
	}
	if plain := c.plaintextFiles(t, "plain"); len(plain) != 3 {
		t.Errorf("want a data file, a manifest and a manifest list in plaintext, found %q", plain)
	}
}
