// Package mototest runs moto, an emulator of AWS, on loopback for a test. It is used for Glue.
//
// moto takes any credentials. It ignores a table's VersionId, so it loses one of two racing commits.
package mototest

import (
	"strconv"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/awstest"
	"github.com/keyberg/keyberg/internal/testing/process"
)

// Account is the id of moto's Glue catalog.
const Account = "123456789012"

// Start runs an empty server, and returns its endpoint. Each region has a catalog of its own.
// It calls [awstest.Isolate], so t cannot be parallel.
func Start(t testing.TB) string {
	t.Helper()
	program := process.Find(t, "moto_server", `run "make tools", which installs moto`)
	awstest.Isolate(t)
	port := strconv.Itoa(process.FreePorts(t))
	server := process.Start(t, []string{"AWS_EC2_METADATA_DISABLED=true"}, program, "-H", "127.0.0.1", "-p", port)
	endpoint := "http://127.0.0.1:" + port
	server.AwaitLog("Running on " + endpoint)
	return endpoint
}
