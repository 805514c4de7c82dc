package e2e_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	programs "github.com/keyberg/keyberg/internal/testing/process"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// A smallLake is a Hadoop warehouse, a hub that reads it, and a sidecar.
type smallLake struct {
	*testing.T
	warehouse    string
	hub, sidecar *daemontest.Daemon
}

func startSmallLake(t *testing.T) *smallLake {
	l := &smallLake{T: t, warehouse: t.TempDir()}
	l.hub = daemontest.Start(t, fmt.Sprintf(`
catalog: {url: %q}
keys:
  - {match: a, provider: local, tables: ["sales.*"]}
  - {match: b, provider: local, tables: [sales.cards]}
  - {match: "team-*", provider: local, tables: ["team.*"]}
policy:
  impersonation: [{new_user: "etl|ann|bob"}]
  trusted_engines: ["uid:$UID"]
  rules:
    - {users: [etl], keys: ["*"], actions: ["*"]}
    - {users: [ann], tables: [sales.orders], actions: [unwrap]}
    - {users: ["ann"], tables: ["sales.*"], actions: [scan]}
`, "file://"+l.warehouse))
	l.sidecar = daemontest.Start(t, behind(l.hub))
	return l
}

// create has etl make a table, and returns the request for its key.
func (l *smallLake) create(name string) client.UnwrapRequest {
	key := testutil.Value(l.hub.Client().As("etl").GenerateKey(l.Context(), client.GenerateRequest{KeyID: "a"}))
	l.register(name, key.Wrapped)
	return client.UnwrapRequest{KeyID: "a", Wrapped: key.Wrapped}
}

// register makes a table with these wrapped keys.
func (l *smallLake) register(name string, wrapped ...[]byte) {
	var entries []string
	for i, key := range wrapped {
		entries = append(entries, fmt.Sprintf(`{"key-id": "k%d", "encrypted-key-metadata": %q,
			"encrypted-by-id": "a", "properties": {"KEY_TIMESTAMP": "1"}}`, i, base64.StdEncoding.EncodeToString(key)))
	}
	dir := filepath.Join(l.warehouse, strings.ReplaceAll(name, ".", "/"), "metadata")
	testutil.Must(l, os.MkdirAll(dir, 0o700))
	metadata := fmt.Sprintf(`{"format-version": 3, "table-uuid": %q, "properties": {"encryption.key-id": "a"},
		"encryption-keys": [%s]}`, name, strings.Join(entries, ", "))
	testutil.Must(l, os.WriteFile(filepath.Join(dir, "new"), []byte(metadata), 0o600))
	testutil.Must(l, os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, "v1.metadata.json")))
}

func lastLine(d *daemontest.Daemon) audit.Line {
	lines := d.Audit()
	return lines[len(lines)-1]
}

func TestASidecarKnowsAKeysTables(t *testing.T) {
	t.Parallel()
	l := startSmallLake(t)
	orders, cards := l.create("sales.orders"), l.create("sales.cards")
	ann := l.sidecar.Client().As("ann")
	// The hint is no part of what is cached, and one that the daemon refuses is left out.
	for i, hint := range []string{"sales.orders", "", "sales.größe", strings.Repeat("x", 2000)} {
		orders.Table = hint
		key, err := ann.UnwrapKey(t.Context(), orders)
		if err != nil || !slices.Equal(key.Tables, []string{"sales.orders"}) {
			t.Fatalf("the key has the tables %q and the error %v", key.Tables, err)
		}
		if line := lastLine(l.sidecar); line.Table != "sales.orders" || line.Cached != (i > 0) {
			t.Errorf("the sidecar's line is %+v", line)
		}
	}
	if line := lastLine(l.hub); line.TableHint != "sales.orders" || line.Table != "sales.orders" {
		t.Errorf("the hub's line is %+v", line)
	}
	results := testutil.Value(ann.BatchUnwrapKeys(t.Context(), []client.UnwrapRequest{orders}))
	if line := lastLine(l.sidecar); line.Table != "sales.orders" || len(results[0].Key.Tables) != 1 {
		t.Errorf("a batch has the tables %q and the line %+v", results[0].Key.Tables, line)
	}

	cards.Table = "sales.orders"
	wantError(t, errOf(ann.UnwrapKey(t.Context(), cards)), client.ErrDenied)

	etl := l.sidecar.Client().As("etl")
	own := testutil.Value(etl.GenerateKey(t.Context(), client.GenerateRequest{KeyID: "a"}))
	key, err := etl.UnwrapKey(t.Context(), client.UnwrapRequest{KeyID: "a", Wrapped: own.Wrapped})
	if err != nil || key.TTL > 30*time.Second {
		t.Errorf("a key that no table holds yet has the ttl %v and the error %v", key.TTL, err)
	}
}

func TestAScansLineNamesTheHoldersOfAllItsKeys(t *testing.T) {
	t.Parallel()
	l := startSmallLake(t)
	etl := l.hub.Client().As("etl")
	open := func(table string, wrapped ...[]byte) {
		req := &pb.OpenTableRequest{Table: table, KeyId: "a", WrappedKeys: wrapped}
		if refusal := testutil.Value(etl.OpenTable(t.Context(), req)).GetRefusal(); refusal != nil {
			t.Fatal(refusal)
		}
	}
	shared := l.create("sales.first").Wrapped
	open("sales.first", shared)
	own := testutil.Value(etl.GenerateKey(t.Context(), client.GenerateRequest{KeyID: "a"})).Wrapped
	l.register("sales.second", shared, own)
	open("sales.second", shared, own)
	line := lastLine(l.hub)
	if line.Table != "sales.second" || !slices.Equal(line.OtherTables, []string{"sales.first"}) {
		t.Errorf("the line is %+v", line)
	}
}

func TestFindTableKeys(t *testing.T) {
	t.Parallel()
	l := startSmallLake(t)
	renaming := daemontest.Start(t, behind(l.hub)+"keys: [{match: mine, provider: hub, key: a}]\n")
	unrouted := daemontest.Start(t, behind(l.hub)+"keys: [{match: b, provider: hub}]\n")
	noCatalog := daemontest.Start(t, `keys: [{match: a, provider: local, tables: ["sales.*"]}]`+"\n")
	under := func(keyIDs ...string) client.TableKeys { return client.TableKeys{Protected: true, KeyIDs: keyIDs} }
	for _, test := range []struct {
		at          *daemontest.Daemon
		user, table string
		want        client.TableKeys
	}{
		{l.hub, "etl", "sales.cards", under("a", "b")},
		{l.sidecar, "etl", "sales.cards__dbt_tmp", under("a", "b")},
		{l.sidecar, "etl", "sales.new", under("a")},
		{l.sidecar, "etl", "sales.eu.new", client.TableKeys{}},
		{l.sidecar, "etl", "team.x", client.TableKeys{Protected: true, Patterns: []string{"team-*"}}},
		{l.sidecar, "bob", "sales.new", under()},
		{l.sidecar, "bob", "plain.new", client.TableKeys{}},
		{renaming, "etl", "sales.cards", under("mine")},
		{daemontest.Start(t, behind(noCatalog)), "etl", "sales.new", client.TableKeys{}},
	} {
		got, err := test.at.Client().As(test.user).FindTableKeys(t.Context(), test.table)
		if err != nil || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s on %s: got %+v, %v; want %+v", test.user, test.table, got, err, test.want)
		}
	}
	wantError(t, errOf(unrouted.Client().As("etl").FindTableKeys(t.Context(), "sales.new")), client.ErrKeyNotFound)
	for _, name := range []string{"", "\xff", strings.Repeat("x", 2000)} {
		wantError(t, errOf(l.hub.Client().FindTableKeys(t.Context(), name)), client.ErrInvalidRequest)
	}

	asked := len(l.hub.Audit())
	for range 3 {
		testutil.Value(l.sidecar.Client().As("ann").FindTableKeys(t.Context(), "sales.orders"))
	}
	if more := len(l.hub.Audit()) - asked; more == 0 || more == 3 {
		t.Errorf("the hub was asked %d times", more)
	}
	if line := lastLine(l.sidecar); line.Action != "list" || line.Operation != "find-table-keys" {
		t.Errorf("the sidecar's line is %+v", line)
	}
}

// documentedQuery runs the shell block under a heading of the reference, on the lake's logs.
func (l *smallLake) documentedQuery(heading string, replace ...string) []string {
	page := string(testutil.Value(os.ReadFile("../../docs/reference/policy.md")))
	script := regexp.MustCompile("(?s)### " + heading + "\n.*?```sh\n(.*?)```").FindStringSubmatch(page)[1]
	dir := l.TempDir()
	for name, d := range map[string]*daemontest.Daemon{"hub": l.hub, "sidecar": l.sidecar} {
		testutil.Must(l, os.MkdirAll(filepath.Join(dir, "logs", name), 0o700))
		testutil.Must(l, os.Symlink(d.Path(daemontest.AuditLog), filepath.Join(dir, "logs", name, "audit.jsonl")))
	}
	cmd := exec.CommandContext(l.Context(), "sh", "-ec", strings.NewReplacer(replace...).Replace(script))
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		l.Fatalf("%v: %s", err, out)
	}
	return slices.Collect(strings.Lines(string(out)))
}

func (l *smallLake) wantRows(got []string, patterns ...string) {
	l.Helper()
	matches := func(row, pattern string) bool { return regexp.MustCompile(pattern).MatchString(row) }
	if !slices.EqualFunc(got, patterns, matches) {
		l.Errorf("got\n%swant\n%s", strings.Join(got, ""), strings.Join(patterns, "\n"))
	}
}

func TestDocumentedAuditQueries(t *testing.T) {
	t.Parallel()
	programs.Find(t, "jq", "on Debian: apt-get install jq")
	l := startSmallLake(t)
	orders, cards := l.create("sales.orders"), l.create("sales.cards")
	c := daemontest.Client(t, client.Config{Address: l.sidecar.Addresses[0], Source: "app-1"})
	for range 3 {
		testutil.Value(c.As("ann").UnwrapKey(t.Context(), orders))
	}
	testutil.Value(c.As("etl").UnwrapKey(t.Context(), cards))
	testutil.Value(c.As("bob").FindTableKeys(t.Context(), "sales.orders"))
	// The reader asks the daemon at each step of a scan, and when it lists the tables. Another engine may name no step.
	steps := [][2]string{{"list", "q0"}, {"schema", "q1"}, {"plan", "q2"}, {"read", "q2"}, {"read", "q2"}, {"", "q3"}}
	for _, step := range steps {
		opened := testutil.Value(c.As("ann").OpenTable(t.Context(), &pb.OpenTableRequest{
			Table: "sales.orders", KeyId: "a", WrappedKeys: [][]byte{orders.Wrapped},
			Operation: step[0], QueryId: step[1],
		}))
		if opened.GetRefusal() != nil {
			t.Fatal(opened.GetRefusal())
		}
	}
	// A question about a name alone is no read, and both daemons log its refusal.
	for _, table := range []string{"sales.orders", "team.x"} {
		testutil.Value(c.As("ann").OpenTable(t.Context(), &pb.OpenTableRequest{Table: table, QueryId: table}))
	}
	wantError(t, errOf(c.As("ann").UnwrapKey(t.Context(), cards)), client.ErrDenied)
	wantError(t, errOf(c.As("bob").UnwrapKey(t.Context(), orders)), client.ErrDenied)
	wantError(t, errOf(c.As("root").UnwrapKey(t.Context(), orders)), client.ErrDenied)

	// Only the dates are changed.
	now := []string{"2026-03-02", time.Now().AddDate(0, 0, -2).Format(time.DateOnly), "2026-03-09", "9999"}
	l.wantRows(l.documentedQuery("Who read a table", now...),
		`^ann\tscan\t2\t\S+Z\t\S+Z\tapp-1\n`, `^ann\tunwrap\t3\t\S+Z\t\S+Z\tapp-1\n`)
	l.wantRows(l.documentedQuery("Who was refused", now...),
		`^\S+Z\tann\tscan\tteam.x\tDENIED\tno rule allows it\n`,
		`^\S+Z\tann\tunwrap\tsales.cards\tDENIED\ttable "sales.cards": no rule allows it\n`,
		`^\S+Z\tbob\tunwrap\ta\tDENIED\tno rule allows it\n`,
		`^\S+Z\troot\tunwrap\ta\tDENIED\t.* may not act for user "root"`)
	for _, outside := range [][]string{{"2026-03-02", "9998", "2026-03-09", "9999"}, {"2026-03", "2001-03"}} {
		l.wantRows(l.documentedQuery("Who read a table", outside...))
		l.wantRows(l.documentedQuery("Who was refused", outside...))
	}
	for _, line := range slices.Concat(l.hub.Audit(), l.sidecar.Audit()) {
		if line.Outcome != "OK" && line.Why == "" {
			t.Errorf("a refusal has no cause: %+v", line)
		}
	}
}
