//go:build rest

package rest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc/metadata"

	"github.com/keyberg/keyberg/internal/app/cmdkit"
	"github.com/keyberg/keyberg/internal/app/tablecli"
	"github.com/keyberg/keyberg/internal/app/tableserver"
	"github.com/keyberg/keyberg/internal/format/javajson"
	"github.com/keyberg/keyberg/internal/format/keyfile"
	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/testing/catalogtest"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/resttest"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const rows = "id,name\n0,row-0\n1,row-1\n"

// names are sorted, and all lead to one table.
var names = []string{
	"a b.é+t", "sales.1", "sales.2", "sales.3", "sales.eu.north.t", "sales.eu.written", "sales.us.t", "sales.地域 1.t",
}

// A lab is the reference server, with an encrypted table under each of names.
type lab struct {
	url   *url.URL
	table tabletest.Fixture
}

func TestReferenceServer(t *testing.T) {
	l := &lab{resttest.Start(t).URL, tabletest.Write(t, tabletest.Options{Rows: 2})}
	for _, name := range names {
		l.register(t, name)
	}
	t.Run("commands", l.testCommands)
	t.Run("listing", l.testListing)
	t.Run("behind a front", l.testFront)
	t.Run("reader", l.testReader)
}

func (l *lab) register(t *testing.T, name string) {
	parts := strings.Split(name, ".")
	namespace, table := parts[:len(parts)-1], parts[len(parts)-1]
	post := func(path string, body map[string]any) {
		encoded := testutil.Value(json.Marshal(body))
		response, err := http.Post(l.url.String()+"/v1/"+path, "application/json", bytes.NewReader(encoded))
		testutil.Must(t, err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusConflict {
			t.Fatalf("%s: %s", path, testutil.Value(io.ReadAll(response.Body)))
		}
	}
	post("namespaces", map[string]any{"namespace": namespace})
	spelled := strings.ReplaceAll(url.PathEscape(strings.Join(namespace, ".")), ".", "%2E")
	post("namespaces/"+spelled+"/register", map[string]any{"name": table, "metadata-location": l.table.MetadataPath()})
}

// want runs keyberg-table, and checks its status and a part of what it prints.
func (l *lab) want(t *testing.T, status int, text string, args ...string) {
	t.Helper()
	where := l.table.Args(t)
	var output strings.Builder
	got := tablecli.Run(t.Context(), slices.Concat([]string{"keyberg-table"}, args, where[:len(where)-1]),
		cmdkit.Console{Stdout: &output, Stderr: &output})
	if got != status || !strings.Contains(output.String(), text) {
		t.Errorf("%q: got status %d and %s", args, got, &output)
	}
}

func (l *lab) testCommands(t *testing.T) {
	in := "--catalog=" + l.url.String()
	for _, name := range names {
		l.want(t, 0, rows, "read", "--format=csv", in, name)
	}
	l.want(t, 0, "sound", "verify", in, "sales.eu.written")
	l.want(t, 0, tabletest.KeyID, "inspect", in, "sales.eu.written")
	l.want(t, 0, rows, "read", "--format=csv", in, "sales.1", "--catalog-credential-file", certtest.File(t, "me:dummy"))
	for _, name := range []string{"sales.none", "none.t", "sales.eu", "sales.1.files"} {
		l.want(t, 1, "check the table's name", "read", in, name)
	}
}

func (l *lab) testListing(t *testing.T) {
	// Behind the front, the server's lists have pages.
	for _, address := range []string{l.url.String(), catalogtest.StartBefore(t, l.url).URL} {
		got, err := catalog.List(t.Context(), catalog.Options{Catalog: address}, []string{"*.*", "*.*.*", "*.*.*.*"})
		if !slices.Equal(got, names) {
			t.Errorf("%s: got %q and %v", address, got, err)
		}
	}
}

// testFront has a catalog that wants a login and a scope, has nothing to vend, and is busy every other time.
func (l *lab) testFront(t *testing.T) {
	c := catalogtest.StartBefore(t, l.url)
	c.AddClient("me", "dummy", "PRINCIPAL_ROLE:ALL")
	c.Vend(func(string) map[string]string { return nil })
	requests := 0
	c.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		requests++
		if requests%2 == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return requests%2 == 1
	})
	read := []string{"read", "--format=csv", "--catalog", c.URL, "sales.eu.written",
		"--catalog-credential-file", certtest.File(t, "me:dummy")}
	l.want(t, 1, "invalid_scope", read...)
	read = append(read, "--catalog-scope=PRINCIPAL_ROLE:ALL")
	l.want(t, 0, rows, read...)

	c.Override("uri", l.url.String())
	c.Override("prefix", "")
	c.Refuse("me", "sales.eu.written")
	l.want(t, 0, rows, read...)
}

func (l *lab) testReader(t *testing.T) {
	c := catalogtest.StartBefore(t, l.url)
	c.AddClient("reader", "dummy", "catalog")
	c.Trust("reader")
	c.AddUser("ann", "")
	c.Restrict("ann", "sales.eu.written",
		`{"required-row-filter": {"type": "eq", "left": {"type": "reference", "id": 1}, "right": 1}}`)
	const users = `
policy:
  impersonation: [{original_user: "uid:$UID", new_user: ann}]
`
	// All the names hold one key, so ann may scan one of them only as she has no restriction on the others.
	daemon := daemontest.New(t, fmt.Sprintf(`
keys: [{match: master-1, provider: local, tables: ["sales.eu.*"]}]
catalog: {url: %q}`, l.url)+users+`  trusted_engines: ["uid:$UID"]
  rules:
    - {users: [ann], keys: ["*"], actions: [scan, unwrap]}
    - {users: [ann], tables: [sales.eu.written], actions: [unwrap], effect: deny}
`)
	_, err := keyfile.Import(daemon.Path(daemontest.Keyring), tabletest.KeyID, tabletest.MasterKey(), false)
	testutil.Must(t, err)
	daemon.Start()
	reader := daemontest.New(t, fmt.Sprintf(users+`
providers: {daemon: {type: upstream, address: %q}}
catalog: {url: %q, login: exchange, credential_file: %q, relocate: [%q]}
`, daemon.Addresses[0], c.URL, certtest.File(t, "reader:dummy"), l.table.Relocation()))
	reader.Reader = tableserver.Start
	reader.Start()

	client := flight.NewClientFromConn(reader.Conn(), nil)
	ctx := metadata.AppendToOutgoingContext(t.Context(), "keyberg-user", "ann")
	listing, err := client.ListFlights(ctx, &flight.Criteria{})
	testutil.Must(t, err)
	listed, err := listing.Recv()
	testutil.Must(t, err)
	info, err := client.GetFlightInfo(ctx, listed.GetFlightDescriptor())
	testutil.Must(t, err)
	got := listed.GetFlightDescriptor().GetPath()
	for _, endpoint := range info.GetEndpoint() {
		stream, err := client.DoGet(ctx, endpoint.GetTicket())
		testutil.Must(t, err)
		batches, err := flight.NewRecordReader(stream)
		testutil.Must(t, err)
		for batches.Next() {
			column := batches.RecordBatch().Column(1)
			for i := range column.Len() {
				got = append(got, column.ValueStr(i))
			}
		}
		testutil.Must(t, batches.Err())
	}
	if !slices.Equal(got, []string{"sales", "eu", "written", "row-1"}) || c.Logins() != 1 {
		t.Errorf("got the path and rows %q after %d logins", got, c.Logins())
	}
}

func TestMetadataIsSpelledAsByJava(t *testing.T) {
	files, _ := filepath.Glob("../../../internal/format/javajson/testdata/*.json")
	files = append(files, tabletest.Write(t, tabletest.Options{Snapshots: 2, DeletionVector: true}).MetadataPath())
	folder := t.TempDir()
	var args []string
	for _, file := range files {
		args = append(args, file, filepath.Join(folder, filepath.Base(file)))
	}
	resttest.Respell(t, args...)
	for _, file := range files {
		got := javajson.Metadata([]byte(certtest.Read(t, file)))
		if want := certtest.Read(t, filepath.Join(folder, filepath.Base(file))); string(got) != want {
			t.Errorf("%s\n got %s\nwant %s", file, got, want)
		}
	}
}
