//go:build spark

package spark

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/keyberg/keyberg/bench/measure"
	"github.com/keyberg/keyberg/internal/app/loadgen"
	"github.com/keyberg/keyberg/internal/testing/enginetest"
	"github.com/keyberg/keyberg/internal/testing/sparktest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// lakeSettings make the Spark that starts soonest: one JVM, and a metastore that
// is there already. They take a folder, the jar and the daemon's address.
const lakeSettings = `spark.master local[*]
spark.log.level WARN
spark.hadoop.javax.jdo.option.ConnectionURL jdbc:derby:;databaseName=%s/metastore;create=true
spark.jars %s
spark.sql.catalog.lake org.apache.iceberg.spark.SparkCatalog
spark.sql.catalog.lake.type hive
spark.sql.catalog.lake.encryption.kms-impl io.keyberg.iceberg.KeybergKeyManagementClient
spark.sql.catalog.lake.keyberg.address %s
`

// TestVerify pits "keyberg-table verify" against starting Spark and scanning.
func TestVerify(t *testing.T) {
	checkFlags(t)
	files, dir, daemon := scaled(1000), t.TempDir(), enginetest.StartDaemon(t, "")
	rows, location := files*1000, filepath.Join(dir, "db", "orders")
	config := sparktest.Config{
		Install:  "../../test/engines/spark/install",
		Settings: fmt.Sprintf(lakeSettings, dir, enginetest.Jar(t), daemon.Address),
	}

	if !t.Run("write", func(t *testing.T) {
		spark := sparktest.Start(t, config)
		spark.Run(t, fmt.Sprintf("CREATE NAMESPACE lake.db LOCATION '%s'", filepath.Dir(location)))
		spark.Run(t, fmt.Sprintf("CREATE TABLE lake.db.orders (id bigint, name string) USING iceberg LOCATION '%s' "+
			"TBLPROPERTIES ('format-version' = '3', 'encryption.key-id' = 'a')", location))
		spark.Run(t,
			fmt.Sprintf("INSERT INTO lake.db.orders SELECT id, md5(string(id)) FROM range(0, %d, 1, %d)", rows, files))
	}) {
		return
	}
	testutil.Must(t, checkFiles(filepath.Join(location, "data", "*.parquet"), files, "PARE", true))
	versions, err := filepath.Glob(filepath.Join(location, "metadata", "*.metadata.json"))
	testutil.Must(t, err)

	since := func(start time.Time) loadgen.Sample {
		elapsed := time.Since(start)
		return loadgen.Sample{Units: float64(files), Elapsed: elapsed, P50: elapsed}
	}
	verify := measure.Contender{Name: "keyberg-table verify", Unit: "files/s", Turn: func() (loadgen.Sample, error) {
		start := time.Now()
		enginetest.Output(
			t,
			exec.Command(enginetest.Env(t, "KEYBERG_BIN")+"-table", "verify", "--addr", daemon.Address,
				slices.Max(versions)),
		)
		return since(start), nil
	}}
	scan := measure.Contender{
		Name: "start Spark and scan",
		Unit: "files/s",
		Peer: true,
		Turn: func() (sample loadgen.Sample, _ error) {
			// A repeated name would get a "#", which Spark misreads in a path.
			t.Run("scan-"+rand.Text()[:6], func(t *testing.T) {
				spark := sparktest.Start(t, config) // it returns as the driver's JVM begins
				start := time.Now()
				spark.Want(t, "SELECT sum(id) + sum(length(name)) FROM lake.db.orders",
					strconv.Itoa(rows*(rows-1)/2+32*rows))
				sample = since(start)
			})
			if t.Failed() {
				return sample, errors.New("the scan failed")
			}
			return sample, nil
		},
	}
	table, err := measure.Compare("spark-verify", fmt.Sprintf("Check every page of a table of %d files", files),
		*rounds, verify, scan)
	testutil.Must(t, err)
	report := measure.NewReport(os.Stdout)
	report.Add(table)
	report.Note("verify ÷ starting Spark and scanning", table.Results[0].Rate/table.Results[1].Rate)
	testutil.Must(t, report.Finish(*out, "spark-verify"))
}
