//go:build trino

package trino

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/enginetest"
	"github.com/keyberg/keyberg/internal/testing/process"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const javaOptions = `-Xmx1500m -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m
	--add-modules=jdk.incubator.vector --enable-native-access=ALL-UNNAMED --sun-misc-unsafe-memory-access=allow
	-Djdk.attach.allowAttachSelf=true -Dfile.encoding=UTF-8 -Duser.timezone=UTC`

const serverConfig = `coordinator=true
node-scheduler.include-coordinator=true
node.environment=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
http-server.http.port=$PORT
http-server.log.enabled=false
discovery.uri=http://127.0.0.1:$PORT
plugin.dir=$HOME/plugin
catalog.config-dir=$DIR/catalog
`

// localCatalog needs no metastore, and has its files below $DIR.
const localCatalog = `connector.name=iceberg
iceberg.catalog.type=TESTING_FILE_METASTORE
hive.metastore.catalog.dir=file:///warehouse
fs.local.enabled=true
local.location=$DIR
iceberg.register-table-procedure.enabled=true
`

// A server is one Trino node on loopback, with the Iceberg catalog "lake".
type server struct {
	*process.Process
	url string
	// warehouse is where the folder that the tables call /warehouse is on disk.
	warehouse string
}

func javaHome(t *testing.T) string {
	return filepath.Join(enginetest.Env(t, "TOOLS"), "java25", "lib", "jvm")
}

// launch runs Trino until the test ends, with the properties of each catalog, variables and Java options.
func launch(t *testing.T, catalogs map[string]string, env, options []string) *server {
	home := enginetest.Output(t, exec.Command("./install", enginetest.Env(t, "TOOLS")))
	dir := t.TempDir()
	port := fmt.Sprint(process.FreePorts(t))
	fill := strings.NewReplacer("$PORT", port, "$HOME", home, "$DIR", dir).Replace
	for _, folder := range []string{"catalog", "warehouse", "tmp"} {
		testutil.Must(t, os.Mkdir(filepath.Join(dir, folder), 0o700))
	}
	certtest.Write(t, fill("$DIR/config.properties"), fill(serverConfig))
	for name, properties := range catalogs {
		certtest.Write(t, fill("$DIR/catalog/"+name+".properties"), fill(properties))
	}

	args := append(strings.Fields(javaOptions), options...)
	args = append(args, fill("-Dconfig=$DIR/config.properties"), fill("-Djava.io.tmpdir=$DIR/tmp"),
		fill("-Duser.home=$DIR"), "-cp", fill("$HOME/lib/*"), "testdata/Launch.java",
		strings.TrimPrefix(filepath.Base(home), "trino-"))
	env = append(env, "AWS_EC2_METADATA_DISABLED=true", "LC_ALL=C.UTF-8")
	running := process.Start(t, env, filepath.Join(javaHome(t), "bin", "java"), args...)
	return &server{Process: running, url: "http://127.0.0.1:" + port, warehouse: fill("$DIR/warehouse")}
}

// startServer is launch, but returns once Trino takes statements in the schema "shop".
func startServer(t *testing.T, catalogs map[string]string, env, options []string) *server {
	s := launch(t, catalogs, env, options)
	s.AwaitLog("SERVER STARTED")
	s.Await(func() error {
		_, err := s.try(t, "SELECT count(*) FROM system.runtime.tasks")
		return err
	})
	s.run(t, "CREATE SCHEMA shop")
	return s
}

// A page is a part of a statement's answer, in Trino's client protocol.
type page struct {
	NextURI string
	Columns []column
	Data    [][]any
	Error   *failure
}

type failure struct {
	Message     string
	FailureInfo *failure
	Cause       *failure
}

// String returns the messages of the failure and of all its causes.
func (f *failure) String() string {
	if f == nil {
		return ""
	}
	return f.Message + "\n" + f.FailureInfo.String() + f.Cause.String()
}

// try runs a statement, and returns its rows as "keyberg-table read" would spell them.
func (s *server) try(t *testing.T, statement string) (rows []map[string]any, err error) {
	t.Helper()
	answer := fetch(t, http.MethodPost, s.url+"/v1/statement", statement)
	for {
		if answer.Error != nil {
			return nil, errors.New(answer.Error.String())
		}
		for _, values := range answer.Data {
			row := map[string]any{}
			for i, column := range answer.Columns {
				row[column.Name] = column.TypeSignature.respell(values[i])
			}
			rows = append(rows, row)
		}
		if answer.NextURI == "" {
			return rows, nil
		}
		answer = fetch(t, http.MethodGet, answer.NextURI, "")
	}
}

func fetch(t *testing.T, method, url, body string) (answer page) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	testutil.Must(t, err)
	request.Header.Set("X-Trino-User", "ann")
	request.Header.Set("X-Trino-Catalog", "lake")
	request.Header.Set("X-Trino-Schema", "shop")
	request.Header.Set("X-Trino-Client-Capabilities", "PARAMETRIC_DATETIME")
	response, err := http.DefaultClient.Do(request)
	testutil.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %s", method, url, response.Status)
	}
	decoder := json.NewDecoder(response.Body)
	decoder.UseNumber()
	testutil.Must(t, decoder.Decode(&answer))
	return answer
}

func (s *server) run(t *testing.T, statement string) []map[string]any {
	t.Helper()
	rows, err := s.try(t, statement)
	if err != nil {
		t.Fatalf("%s\n%v", statement, err)
	}
	return rows
}

// wantFailure checks that a statement fails, with words in the message.
func (s *server) wantFailure(t *testing.T, statement, words string) {
	t.Helper()
	rows, err := s.try(t, statement)
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("%s\ngave %d rows and %v, want a failure with %q", statement, len(rows), err, words)
	}
}
