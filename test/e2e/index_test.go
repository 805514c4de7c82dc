package e2e_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/kms"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/cli"
	"github.com/keyberg/keyberg/internal/format/sealed"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/testing/catalogtest"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/pgtest"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	"github.com/keyberg/keyberg/internal/testing/vaulttest"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// A salesLake has its tables under the key "a". The user etl may do anything with
// them. So may ann, but for a mask on sales.customers.
type salesLake struct {
	*testing.T
	catalog *catalogtest.Catalog
	hive    string
}

func newSalesLake(t *testing.T) *salesLake {
	t.Parallel()
	return &salesLake{t, catalogtest.Start(t), certtest.File(t, rangertest.Export(
		rangertest.On("sales.*.*").Allow("select update create", "etl", "ann"),
		rangertest.On("sales.customers.email").Mask("MASK_NULL", "ann")))}
}

// config takes further settings of the catalog, and further sections.
func (l *salesLake) config(settings, sections string) string {
	return fmt.Sprintf(`
keys: [{match: a, provider: local, tables: ["sales.*"]}]
catalog: {url: %q, poll: 50ms, %s}
metrics: {address: "127.0.0.1:0"}
policy:
  ranger: {file: %q}
  rules: [{users: ["uid:$UID"], actions: [admin]}]
  user_mapping: [{pattern: "aws:(.+)"}]
`, l.catalog.URL, settings, l.hive) + actForAnyone + sections
}

func (l *salesLake) put(table string, wrapped []byte) {
	path := filepath.Join(l.TempDir(), "v1.metadata.json")
	catalogtest.WriteMetadata(l, path, catalogtest.Metadata(audit.Fingerprint(wrapped), "a", wrapped))
	l.catalog.Register(table, path)
}

// create makes a table as an engine would, and returns its wrapped key.
func (l *salesLake) create(d *daemontest.Daemon, table string) []byte {
	request := client.WrapRequest{KeyID: "a", Plaintext: testutil.Random(16)}
	key, err := d.Client().As("etl").WrapKey(l.Context(), request)
	testutil.Must(l, err)
	l.put(table, key.Wrapped)
	return key.Wrapped
}

func (l *salesLake) unwrap(d *daemontest.Daemon, user string, wrapped []byte) error {
	c := d.Client()
	defer c.Close()
	return errOf(c.As(user).UnwrapKey(l.Context(), client.UnwrapRequest{KeyID: "a", Wrapped: wrapped}))
}

func (l *salesLake) await(d *daemontest.Daemon, what string, done func(*pb.IndexStatus) bool) (index *pb.IndexStatus) {
	l.Helper()
	c := d.Client()
	daemontest.Await(l, what, func() bool {
		index = testutil.Value(c.Status(l.Context())).GetIndex()
		return done(index)
	})
	return index
}

func (l *salesLake) awaitTables(d *daemontest.Daemon, tables int64) *pb.IndexStatus {
	l.Helper()
	return l.await(d, "the index has the tables", func(s *pb.IndexStatus) bool { return s.GetTables() == tables })
}

// awaitFindings takes each as its kind and its tables.
func (l *salesLake) awaitFindings(d *daemontest.Daemon, want ...string) {
	l.Helper()
	l.await(d, fmt.Sprint("the findings are ", want), func(s *pb.IndexStatus) bool {
		var got []string
		for _, f := range s.GetFindings() {
			got = append(got, strings.Join(slices.Concat([]string{f.GetKind()}, f.GetTables(), f.GetGoneTables()), " "))
		}
		return slices.Equal(got, want)
	})
}

// run wants a command's exit status, and texts in what it prints.
func (l *salesLake) run(d *daemontest.Daemon, command string, wantStatus int, says ...string) string {
	l.Helper()
	var out strings.Builder
	args := strings.Fields("keyberg " + command + " --addr " + d.Addresses[0])
	status := cli.Run(l.Context(), args, strings.NewReader(""), &out, &out)
	isMissing := func(text string) bool { return !strings.Contains(out.String(), text) }
	if status != wantStatus || slices.ContainsFunc(says, isMissing) {
		l.Errorf("%s: got status %d, want %d and %q:\n%s", command, status, wantStatus, says, out.String())
	}
	return out.String()
}

func (l *salesLake) probe(d *daemontest.Daemon, path string) (int, string) {
	resp, err := webClient(l.T, nil).Get("http://" + d.Metrics + path)
	testutil.Must(l, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(testutil.Value(io.ReadAll(resp.Body)))
}

func (l *salesLake) setDown(down bool) {
	l.catalog.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		if down {
			w.WriteHeader(http.StatusTeapot)
		}
		return down
	})
}

func TestEveryWayToAKeyIsDecidedByItsTable(t *testing.T) {
	l := newSalesLake(t)
	ca := certtest.NewCA(t)
	pair := ca.Server()
	d := daemontest.Start(t, l.config("", fmt.Sprintf(`
listen:
  - {address: "unix://$DIR/k.sock"}
  - {address: "127.0.0.1:0", protocol: aws-kms, tls: {cert_file: %q, key_file: %q}}
access_keys: {ann: {secret: dummy-secret}}`, pair.CertFile, pair.KeyFile)))
	sdk := kmsClient("https://"+d.Addresses[1], "ann", "dummy-secret", webClient(t, &tls.Config{RootCAs: ca.Pool()}))
	ann := d.Client().As("ann")

	// A sealed file's key serves as each table's, so that a stream can ask for it too.
	files := map[string][]byte{}
	keys := map[string][]byte{}
	for _, table := range []string{"sales.orders", "sales.customers"} {
		files[table] = daemontest.Encrypt(t, d.Client().As("etl"), client.Sealed{KeyID: "a"}, []byte("rows"))
		keys[table] = testutil.Value(sealed.ReadHead(bytes.NewReader(files[table]))).Envelope
		l.put(table, keys[table])
	}
	batch, err := ann.BatchUnwrapKeys(t.Context(), []client.UnwrapRequest{
		{KeyID: "a", Wrapped: keys["sales.orders"]}, {KeyID: "a", Wrapped: keys["sales.customers"]},
	})
	testutil.Must(t, err)
	wantError(t, batch[0].Err, nil)
	wantError(t, batch[1].Err, client.ErrDenied)

	for table, want := range map[string]error{"sales.orders": nil, "sales.customers": client.ErrDenied} {
		wantError(t, l.unwrap(d, "ann", keys[table]), want)
		stream, err := ann.Decrypt(t.Context(), bytes.NewReader(files[table]), client.Sealed{})
		if err == nil {
			_, err = io.ReadAll(stream)
		}
		wantError(t, err, want)
		_, err = sdk.Decrypt(t.Context(), &kms.DecryptInput{KeyId: new("a"), CiphertextBlob: keys[table]})
		if want == nil {
			wantError(t, err, nil)
		} else {
			wantAWSError(t, err, "AccessDeniedException")
		}
	}
	outcomes := map[string]int{}
	for _, line := range d.Audit() {
		if line.User == "ann" {
			outcomes[line.Table+" "+line.Outcome]++
		}
	}
	if got := fmt.Sprint(outcomes); got != "map[sales.customers DENIED:4 sales.orders OK:4]" {
		t.Errorf("the audit log has %s", got)
	}
}

func TestEachOfVaultsSpellingsIsTheSameKey(t *testing.T) {
	l := newSalesLake(t)
	vault := vaulttest.Start(t)
	vault.CreateKey("a")
	d := daemontest.Start(t, l.config("", fmt.Sprintf("providers: {local: {type: vault, address: %q, token: %q}}",
		vault.Address, vault.LeastPrivilegeToken())))
	customers := string(l.create(d, "sales.customers"))
	for i, spelling := range []string{
		strings.Replace(customers, ":v1:", ":v01:", 1),
		strings.Replace(customers, ":v1:", ":v+1:", 1),
		customers[:20] + "\n" + customers[20:],
	} {
		copied := fmt.Sprint("sales.copy", i)
		l.put(copied, []byte(spelling))
		wantError(t, l.unwrap(d, "ann", []byte(spelling)), client.ErrDenied)
		wantError(t, l.unwrap(d, "etl", []byte(spelling)), nil)
	}
	l.awaitFindings(d, "shared sales.copy0 sales.copy1 sales.copy2 sales.customers")

	before, loads := vault.Calls(), len(l.catalog.Loads())
	daemontest.Await(t, "the catalog has been read again", func() bool { return len(l.catalog.Loads()) > loads+12 })
	if calls := vault.Calls() - before; calls != 0 {
		t.Errorf("a quiet catalog has caused %d calls to Vault", calls)
	}
}

func TestReplicasAgreeAlsoAfterARestart(t *testing.T) {
	l := newSalesLake(t)
	database := pgtest.Start(t)
	state := fmt.Sprintf("state: {postgres: {url: %q, password_file: %q}}",
		strings.Replace(database.URL, ":"+pgtest.Password, "", 1), certtest.File(t, pgtest.Password))
	first := daemontest.Start(t, l.config(state, ""))
	keyring := fmt.Sprintf("providers: {local: {type: keyring, path: %q}}", first.Path(daemontest.Keyring))
	second := daemontest.Start(t, l.config(state, keyring))
	orders, customers := l.create(first, "sales.orders"), l.create(second, "sales.customers")
	agree := func() {
		t.Helper()
		for _, d := range []*daemontest.Daemon{first, second} {
			wantError(t, l.unwrap(d, "ann", orders), nil)
			wantError(t, l.unwrap(d, "ann", customers), client.ErrDenied)
			wantError(t, l.unwrap(d, "etl", customers), nil)
		}
		one, other := l.awaitTables(first, 2), l.awaitTables(second, 2)
		if one.GetVersion() != other.GetVersion() {
			t.Errorf("the versions are %s and %s", one.GetVersion(), other.GetVersion())
		}
	}
	agree()

	// While both are down, a copy takes the original's place.
	first.Stop()
	second.Stop()
	l.catalog.Drop("sales.customers")
	l.put("sales.mine", customers)
	for _, d := range []*daemontest.Daemon{first, second} {
		d.Start()
		l.awaitFindings(d, "shared sales.mine sales.customers")
	}
	agree()

	l.run(first, "index dismiss sales.customers", 0)
	l.awaitFindings(second)
	wantError(t, l.unwrap(second, "ann", customers), nil)
}

func TestAnAdministratorSeesAndSettlesFindings(t *testing.T) {
	l := newSalesLake(t)
	d := daemontest.Start(t, l.config("", ""))
	orders := l.create(d, "sales.orders")
	l.put("scratch.copy", orders)
	l.catalog.Answer("sales.broken", `{"metadata-location": "x", "metadata": {"format-version": "3"}}`)
	l.awaitFindings(d, "shared sales.orders scratch.copy", "unreadable sales.broken")
	wantError(t, l.unwrap(d, "ann", orders), client.ErrDenied)
	l.run(d, "status", 0, "policies ", "2 tables with 1 key", "shared     sales.orders, scratch.copy: key ",
		"keyberg index dismiss TABLE", "unreadable sales.broken: the table cannot be read")
	var status struct {
		Index struct{ Findings []struct{ Tables []string } }
	}
	testutil.Must(t, json.Unmarshal([]byte(l.run(d, "status --json", 0)), &status))
	if got := fmt.Sprint(status.Index.Findings); got != "[{[sales.orders scratch.copy]} {[sales.broken]}]" {
		t.Errorf("the JSON has %s", got)
	}
	_, metrics := l.probe(d, "/metrics")
	if !strings.Contains(metrics, `keyberg_index_findings{kind="shared"} 1`) || strings.Contains(metrics, "sales") {
		t.Errorf("the metrics are\n%s", metrics)
	}

	l.run(d, "index dismiss sales.nothing", 1, "the index has no table")
	l.run(d, "index accept sales.orders", 1, "nothing to accept")
	l.run(d, "index dismiss scratch.copy", 0, "Dismissed")
	wantError(t, l.unwrap(d, "ann", orders), nil)
	isIt := func(line audit.Line) bool {
		return line.Operation == "dismiss-table" && line.Outcome == "OK" &&
			strings.Contains(line.Detail, "scratch.copy")
	}
	if !slices.ContainsFunc(d.Audit(), isIt) {
		t.Error("the dismissal is not in the audit log")
	}

	l.catalog.Drop("sales.broken")
	l.catalog.Drop("scratch.copy")
	l.catalog.Drop("sales.orders")
	l.awaitTables(d, 0)
	l.put("sales.orders", orders)
	l.awaitFindings(d, "returned sales.orders")
	l.run(d, "index accept sales.orders", 0, "Accepted")
	l.awaitFindings(d)

	// The index outlasts a reload, and knows that ann has had the key.
	l.hive = certtest.File(t, rangertest.Export(rangertest.On("sales.*.*").Allow("select", "ann"),
		rangertest.On("sales.orders.card").Mask("MASK_NULL", "ann")))
	d.Configure(l.config("", ""))
	l.awaitFindings(d, "released sales.orders")
	wantError(t, l.unwrap(d, "ann", orders), client.ErrDenied)

	d.Configure(strings.Replace(l.config("", ""), `users: ["uid:$UID"]`, `users: ["cert:CN=root"]`, 1))
	d.Start()
	if shown := l.run(d, "status", 0, `need the action "admin"`); strings.Contains(shown, "sales") {
		t.Errorf("a caller who is no administrator sees\n%s", shown)
	}
	l.run(d, "index dismiss sales.orders", 1, "DENIED")
	l.run(d, "index accept sales.orders", 1, "DENIED")
}

func TestANamespaceThatCannotBeListedMayHoldTheOriginal(t *testing.T) {
	l := newSalesLake(t)
	l.hive = certtest.File(t, rangertest.Export(rangertest.On("*.*.*").Allow("select update", "etl", "ann", "bob"),
		rangertest.On("sales.customers.email").Mask("MASK_NULL", "ann")))
	l.catalog.Refuse("", "sales")
	d := daemontest.Start(t, strings.Replace(l.config("", ""), `["sales.*"]`, `[sales.customers, "open.*"]`, 1))
	customers := l.create(d, "sales.customers")
	l.awaitFindings(d, "unreadable sales.*")
	l.put("open.copy", customers)
	if index := l.awaitTables(d, 1); index.GetStale() || index.GetError() != "" {
		t.Errorf("the index is %v", index)
	}
	wantError(t, l.unwrap(d, "ann", customers), client.ErrDenied)
	wantError(t, l.unwrap(d, "bob", customers), nil)
}

func TestTheLastIndexServesForMaxStale(t *testing.T) {
	l := newSalesLake(t)
	d := daemontest.Start(t, l.config("", ""))
	orders, customers := l.create(d, "sales.orders"), l.create(d, "sales.customers")
	l.awaitTables(d, 2)
	loads := len(l.catalog.Loads())
	daemontest.Await(t, "the keys are settled", func() bool { return len(l.catalog.Loads()) > loads+6 })

	l.setDown(true)
	d.Start()
	l.await(d, "the index fails", func(s *pb.IndexStatus) bool { return s.GetError() != "" })
	wantError(t, l.unwrap(d, "ann", orders), nil)
	wantError(t, l.unwrap(d, "ann", customers), client.ErrDenied)

	// A restart does not renew the time.
	d.Stop()
	d.Configure(l.config("max_stale: 1s", ""))
	d.Start()
	l.await(d, "the index is stale", func(s *pb.IndexStatus) bool { return s.GetStale() && s.GetError() != "" })
	for _, user := range []string{"ann", "etl"} {
		wantError(t, l.unwrap(d, user, orders), client.ErrGateUnavailable)
	}
	l.run(d, "status", 0, "failing: list the catalog's tables", "stale: ")
	if _, metrics := l.probe(d, "/metrics"); !strings.Contains(metrics, "keyberg_index_stale 1") {
		t.Errorf("the metrics are\n%s", metrics)
	}

	l.setDown(false)
	daemontest.Await(t, "the key is released again", func() bool { return l.unwrap(d, "ann", orders) == nil })
}

func TestAHubIsReadyOnceItHasTriedTheCatalog(t *testing.T) {
	l := newSalesLake(t)
	answer := make(chan struct{})
	l.catalog.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		select {
		case <-answer:
		case <-r.Context().Done():
		}
		w.WriteHeader(http.StatusTeapot)
		return true
	})
	d := daemontest.Start(t, l.config("", ""))
	if status, _ := l.probe(d, "/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("before the catalog has answered, the probe gives %d", status)
	}
	close(answer)
	daemontest.Await(t, "the hub is ready", func() bool {
		status, _ := l.probe(d, "/readyz")
		return status == http.StatusOK
	})
}

func TestACatalogIsChangedOnlyByARestart(t *testing.T) {
	l := newSalesLake(t)
	d := daemontest.Start(t, `policy: {rules: [{users: ["uid:$UID"], actions: [admin]}]}`)
	c := d.Client()
	awaitConfigError := func(want string) {
		daemontest.Await(t, want, func() bool {
			return strings.Contains(testutil.Value(c.Status(t.Context())).GetConfigError(), want)
		})
	}
	l.run(d, "index accept sales.orders", 1, "keeps no index")
	d.Configure(l.config("", ""))
	awaitConfigError("not reloaded, so the running one stays in force: it adds a catalog")
	d.Start()
	d.Configure(l.config("rename_grace: 1m", ""))
	awaitConfigError("a restart is needed for the change in: catalog")
}
