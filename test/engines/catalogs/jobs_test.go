//go:build spark

package catalogs

import (
	"slices"
	"testing"
)

func init() {
	registerRare("Streaming", testStreaming, "rest", "hadoop")
	registerRare("Kryo", testKryo, "rest", "hive", "glue")
}

// testStreaming copies one encrypted table to another, a file at a time, and then resumes from its checkpoint.
func testStreaming(t *testing.T, c *catalog) {
	c.Run(t, orders+c.encrypted(c.hideMetadata()...))
	c.Run(t, "CREATE TABLE source USING iceberg"+c.encrypted()+"AS "+marked("0", "2"))
	c.Run(t, "INSERT INTO source "+marked("2", "4"))
	prefix, checkpoint := "lake."+c.namespace, t.TempDir()
	c.Java(t, "Life.stream", prefix+".source", prefix+".t", checkpoint)
	c.Run(t, "INSERT INTO source "+marked("4", "5"))
	c.Java(t, "Life.stream", prefix+".source", prefix+".t", checkpoint)

	reader := c.fresh(t)
	reader.wantIDs(t, "t", "0 1 2 3 4")
	reader.Want(t, "SELECT summary['added-records'] FROM "+prefix+".t.snapshots", "2", "2", "1")
	c.wantSecret(t, "")
	c.wantSound(t, "t")
}

// testKryo sends a table to an executor as a broadcast does where spark.serializer is Kryo.
func testKryo(t *testing.T, c *catalog) {
	c.Run(t, orders+c.encrypted(c.hideMetadata()...)+";\nINSERT INTO t "+marked("0", "3"))
	got := c.Java(t, "Life.useKryoCopy", "t")
	if want := []string{"read 3", "wrote PARE"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
