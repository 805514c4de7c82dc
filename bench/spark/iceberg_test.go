//go:build spark

package spark

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/keyberg/keyberg/internal/app/loadgen"
)

const (
	tableKey  = "alias/bench"
	tableRows = 12_000_000
)

const (
	stockClass = "org.apache.iceberg.spark.SparkCatalog"
	ourClass   = "io.keyberg.spark.KeybergCatalog"
)

// A catalog is one way to keep an Iceberg table.
type catalog struct {
	// id names the catalog and its one namespace.
	id, name        string
	class           string
	settings        map[string]string
	peer, encrypted bool
	// folder is that of the namespace.
	folder string
}

func (c catalog) table() string { return c.id + "." + c.id + ".orders" }

func (c catalog) createTable() string {
	properties := "'format-version' = '3'"
	if c.encrypted {
		properties += ", 'encryption.key-id' = '" + tableKey + "'"
	}
	return fmt.Sprintf("CREATE TABLE %s (%s) USING iceberg TBLPROPERTIES (%s)", c.table(), columns, properties)
}

// iceberg writes and scans a table in plaintext, and through either KMS client.
func (r *rig) iceberg() {
	data := newDataset(scaled(tableRows))
	var pairs []pair
	for _, c := range []catalog{r.hive("plain", "not encrypted", nil), r.hiveWithAWS(), r.hiveWithKeyberg()} {
		r.addCatalog(c)
		pairs = append(pairs, r.table(c, data, 1))
	}
	title := fmt.Sprintf("an Iceberg table of %g million rows; %s", data.millions, simulated)
	r.compare("spark-iceberg", title, *rounds, pairs...)
}

// hive returns Iceberg's own Hive catalog, which encrypts if kms has the settings of a KMS client.
func (r *rig) hive(id, name string, kms map[string]string) catalog {
	settings := map[string]string{"type": "hive"}
	maps.Copy(settings, kms)
	return catalog{
		id: id, name: name, class: stockClass, settings: settings, peer: true, encrypted: kms != nil,
		folder: filepath.Join(r.spark.Warehouse, id+".db"),
	}
}

func (r *rig) hiveWithAWS() catalog {
	return r.hive("stock", "Iceberg's AWS client",
		map[string]string{"encryption.kms-type": "aws", "kms.endpoint": r.aws.URL()})
}

func (r *rig) hiveWithKeyberg() catalog {
	c := r.hive("keyberg", "keyberg", map[string]string{
		"encryption.kms-impl": "io.keyberg.iceberg.KeybergKeyManagementClient",
		"keyberg.address":     r.daemon.Address,
	})
	c.peer = false
	return c
}

// addCatalog also makes its namespace.
func (r *rig) addCatalog(c catalog) {
	prefix := "spark.sql.catalog." + c.id
	r.spark.Set(r.t, prefix, c.class)
	for name, value := range c.settings {
		r.spark.Set(r.t, prefix+"."+name, value)
	}
	r.sql("CREATE NAMESPACE %s.%[1]s", c.id)
}

// table fills a new table in each turn, and scans it so many times, as a job that has no key yet.
func (r *rig) table(c catalog, data dataset, scans int) pair {
	dir := filepath.Join(c.folder, "orders")
	dataFiles, dataMagic, manifestMagic := "data/*.parquet", "PAR1", "Obj"
	if c.encrypted {
		dataMagic, manifestMagic = "PARE", "AGS1"
	}
	if c.class == ourClass {
		dataFiles = "data/*/*/*/*.parquet" // Its tables have Iceberg's layout for object storage.
	}

	write := r.contender(c.name, "M rows/s", c.peer, r.aws)
	read := write
	write.Turn = func() (loadgen.Sample, error) {
		r.sql("%s", c.createTable())
		return r.timed(data.millions, func() { r.sql("INSERT INTO %s %s", c.table(), data.query) })
	}
	write.Check = func() error {
		r.sql("REFRESH TABLE %s", c.table()) // Spark forgets the table, and its key with it.
		return errors.Join(
			checkFiles(filepath.Join(dir, dataFiles), slots, dataMagic, c.encrypted),
			checkFiles(filepath.Join(dir, "metadata", "*.avro"), 2, manifestMagic, c.encrypted))
	}

	var wrongSums error
	read.Turn = func() (loadgen.Sample, error) {
		return r.timed(data.millions*float64(scans), func() {
			for range scans {
				wrongSums = errors.Join(wrongSums, data.check(r.sql(sums+"%s", c.table())))
			}
		})
	}
	read.Check = func() error {
		r.sql("DROP TABLE %s", c.table())
		return errors.Join(wrongSums, os.RemoveAll(dir))
	}
	return pair{write, read}
}
