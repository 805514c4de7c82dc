// Package hivetest runs a real Hive metastore on loopback for the length of a test.
package hivetest

import (
	"os/exec"
	"strconv"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/enginetest"
	"github.com/keyberg/keyberg/internal/testing/process"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// A Server has no tables. It has no locks either, so its clients must set
// iceberg.engine.hive.lock-enabled to false.
type Server struct {
	// URL begins with thrift://.
	URL string
	// Warehouse is the folder of its tables.
	Warehouse string
}

// Start runs the metastore that comes with Spark 4.1. That of Spark 3.5 is Hive 2.3.9, which
// ignores the location that a commit expects, and so would lose racing commits.
func Start(t *testing.T) *Server {
	t.Helper()
	install := exec.Command(testutil.Repository(t, "test/engines/spark/install"), enginetest.Env(t, "TOOLS"))
	install.Env = append(install.Environ(), "SPARK=4.1", "ICEBERG=")
	spark := enginetest.Output(t, install)
	port := strconv.Itoa(process.FreePorts(t))
	s := &Server{URL: "thrift://127.0.0.1:" + port, Warehouse: t.TempDir()}
	scratch := t.TempDir()
	process.Start(t, nil, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Djava.io.tmpdir="+scratch, "-Dderby.system.home="+scratch, "-cp", spark+"/jars/*",
		testutil.Repository(t, "internal/testing/hivetest/Metastore.java"), s.Warehouse, port,
	).AwaitLog("the metastore is ready")
	return s
}
