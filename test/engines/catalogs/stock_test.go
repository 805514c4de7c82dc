//go:build spark

package catalogs

import "testing"

func init() { register("StockReader", testStockReader, "hive") }

// testStockReader has Iceberg's own catalog read, and write to, a table that has encrypted statistics.
func testStockReader(t *testing.T, c *catalog) {
	c.Run(t, orders+c.encrypted())
	writeAndChange(t, c)
	c.Run(t, "CALL system.compute_table_stats('t');\nCALL system.compute_partition_stats('t')")

	stock := c.stock(t)
	// With this, Spark asks for the statistics.
	stock.Set(t, "spark.sql.cbo.enabled", "true")
	stock.wantIDs(t, "t", "0 1 3 4 5 6 7 8")
	stock.wantIDs(t, "t VERSION AS OF 'first'", "0 1 2 3 4 5 6 7")
	stock.Want(t, "SELECT count(*) FROM lake."+c.namespace+".t.partitions", "2")
	stock.Run(t, "INSERT INTO t "+marked("10", "11")+";\nDELETE FROM t WHERE id = 4")
	c.fresh(t).wantIDs(t, "t", "0 1 3 5 6 7 8 10")
	c.wantSecret(t, "t")
	c.wantSound(t, "t")
}
