// Package resttest runs Iceberg's reference REST server on loopback for the length of a test.
package resttest

import (
	"net/url"
	"os/exec"
	"strconv"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/enginetest"
	"github.com/keyberg/keyberg/internal/testing/process"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// A Server has an empty catalog.
type Server struct {
	URL *url.URL
	// Warehouse is the folder of its tables.
	Warehouse string
}

// Start runs a server.
func Start(t *testing.T) *Server {
	t.Helper()
	port := strconv.Itoa(process.FreePorts(t))
	s := &Server{URL: &url.URL{Scheme: "http", Host: "127.0.0.1:" + port}, Warehouse: t.TempDir()}
	process.Start(t, nil, "java", javaArgs(t, "serve", s.Warehouse, port)...).AwaitLog("the catalog is ready")
	return s
}

// Respell has Iceberg write metadata.json files anew. The paths are pairs of a source and a target.
func Respell(t *testing.T, paths ...string) {
	t.Helper()
	enginetest.Output(t, exec.Command("java", append(javaArgs(t, "respell"), paths...)...))
}

// javaArgs returns the arguments that run Server.java.
func javaArgs(t *testing.T, args ...string) []string {
	t.Helper()
	folder := testutil.Repository(t, "internal/testing/resttest")
	jars := enginetest.Output(t, exec.Command(folder+"/install", enginetest.Env(t, "TOOLS")))
	return append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.io.tmpdir=" + t.TempDir(),
		"-cp", jars + "/*", folder + "/Server.java",
	}, args...)
}
