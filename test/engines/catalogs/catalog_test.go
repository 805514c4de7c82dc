//go:build spark

package catalogs

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/enginetest"
	"github.com/keyberg/keyberg/internal/testing/sparktest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// A catalog is a Spark session in which the catalog "lake" is of one kind, and the test's own namespace is the
// current one. So a statement can say "t" for lake.NAMESPACE.t, and "CALL system.x(table => 't')".
//
// The name is always "lake" because a JDBC catalog shows only the tables that were made under its name.
type catalog struct {
	*sparktest.Session
	*lab
	*server
	kind      string
	namespace string
	// key is the id of a master key in Vault that no other test uses.
	key string
}

func (l *lab) newCatalog(t *testing.T, kind, testName string) *catalog {
	t.Helper()
	namespace := strings.ToLower(testName)
	c := &catalog{lab: l, server: l.serverOf(kind), kind: kind, namespace: namespace, key: namespace + "-" + kind}
	l.vault.CreateKey(c.key)
	c = c.session(t, c.ourSettings())
	c.Run(t, "CREATE NAMESPACE lake."+namespace+";\nUSE lake."+namespace)
	return c
}

// fresh returns another session on our catalog, which has cached nothing. Each setting is NAME=VALUE.
func (c *catalog) fresh(t *testing.T, settings ...string) *catalog {
	t.Helper()
	return c.open(t, c.ourSettings(), settings)
}

// stock is fresh with Iceberg's own SparkCatalog, set up with the KMS client. That encrypts only on Hive.
func (c *catalog) stock(t *testing.T, settings ...string) *catalog {
	t.Helper()
	all := c.commonSettings()
	all[""] = "org.apache.iceberg.spark.SparkCatalog"
	all["encryption.kms-impl"] = "io.keyberg.iceberg.KeybergKeyManagementClient"
	return c.open(t, all, settings)
}

func (c *catalog) ourSettings() map[string]string {
	all := c.commonSettings()
	all[""] = "io.keyberg.spark.KeybergCatalog"
	return all
}

func (c *catalog) commonSettings() map[string]string {
	all := maps.Clone(c.settings)
	all["type"] = c.kind
	all["keyberg.address"] = c.daemon.Address
	// Compression would hide the marker in a plaintext file.
	all["table-default.write.parquet.compression-codec"] = "uncompressed"
	all["table-default.write.avro.compression-codec"] = "uncompressed"
	all["table-default.write.manifest.compression-codec"] = "uncompressed"
	return all
}

// open returns a session in the namespace. Each change is NAME=VALUE, or NAME= to remove a setting.
func (c *catalog) open(t *testing.T, settings map[string]string, changes []string) *catalog {
	t.Helper()
	for _, change := range changes {
		name, value, _ := strings.Cut(change, "=")
		settings[name] = value
	}
	maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
	other := c.session(t, settings)
	other.Run(t, "USE lake."+c.namespace)
	return other
}

// session returns a new one, whose catalog has these settings. That with the empty name is its class.
func (c *catalog) session(t *testing.T, settings map[string]string) *catalog {
	t.Helper()
	other := *c
	other.Session = c.spark.NewSession()
	var pairs []string
	for name, value := range settings {
		pairs = append(pairs, strings.TrimSuffix("spark.sql.catalog.lake."+name, "."), value)
	}
	other.Java(t, "Lab.set", pairs...)
	return &other
}

// encrypted returns the clause that gives a new table the test's key, and more properties, each as NAME=VALUE.
func (c *catalog) encrypted(properties ...string) string {
	clause := fmt.Sprintf(" TBLPROPERTIES ('encryption.key-id' = '%s'", c.key)
	for _, property := range properties {
		name, value, _ := strings.Cut(property, "=")
		clause += fmt.Sprintf(", '%s' = '%s'", name, value)
	}
	return clause + ") "
}

// runs returns work for together, which runs the statements in turn.
func (c *catalog) runs(statements ...string) func() error {
	return func() error {
		for _, statement := range statements {
			if _, err := c.Try(statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
		return nil
	}
}

// together does all the work at once, and wants no error. Writers race only if each has a fresh session.
func together(t *testing.T, work ...func() error) {
	t.Helper()
	failures := make([]error, len(work))
	var group sync.WaitGroup
	for i, do := range work {
		group.Go(func() { failures[i] = do() })
	}
	group.Wait()
	testutil.Must(t, errors.Join(failures...))
}

// tool runs keyberg-table with --catalog. It returns the exit status, and the output followed by the errors.
func (c *catalog) tool(t *testing.T, args ...string) (status int, output string) {
	t.Helper()
	return c.bareTool(t, append(args, "--catalog", c.address)...)
}

// bareTool is tool without --catalog.
func (c *catalog) bareTool(t *testing.T, args ...string) (status int, output string) {
	t.Helper()
	cmd := exec.Command(enginetest.Env(t, "KEYBERG_BIN")+"-table", args...)
	own := []string{"HOME=" + t.TempDir(), "KEYBERG_ADDR=" + c.daemon.Address}
	cmd.Env = slices.Concat(own, sparktest.AWSEnv, c.env)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), string(stdout) + stderr.String()
}

// wantSound runs verify on a table of the namespace.
func (c *catalog) wantSound(t *testing.T, table string, flags ...string) {
	t.Helper()
	status, output := c.tool(t, append([]string{"verify", c.namespace + "." + table}, flags...)...)
	if status != 0 || !strings.Contains(output, "sound") {
		t.Errorf("verify %s ended with status %d:\n%s", table, status, output)
	}
}
