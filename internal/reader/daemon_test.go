package reader_test

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"
	flightpb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/tabletest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// These tests are about what the reader leaves to the daemon.

const unchecked = "unchecked: true"

var bobsRows = []string{"8 xxx-n", "9 xxx-n"}

// kek returns the table's wrapped key-encryption key.
func (s *site) kek() (wrapped []byte) {
	s.table.Copy(s.t).EditMetadata(s.t, func(metadata map[string]any) {
		encoded := metadata["encryption-keys"].([]any)[0].(map[string]any)["encrypted-key-metadata"].(string)
		wrapped = testutil.Value(base64.StdEncoding.DecodeString(encoded))
	})
	return wrapped
}

// rawKey asks the daemon for the table's key as an engine with these capabilities would.
func (s *site) rawKey(user string, capabilities ...string) error {
	cfg := client.Config{Address: s.daemon.Addresses[0], User: user, Capabilities: capabilities}
	req := client.UnwrapRequest{KeyID: tabletest.KeyID, Wrapped: s.kek()}
	_, err := daemontest.Client(s.t, cfg).UnwrapKey(s.t.Context(), req)
	return err
}

func wantDenied(t *testing.T, err error, words string) {
	t.Helper()
	if !errors.Is(err, client.ErrDenied) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a denial with %q", err, words)
	}
}

// wantWhy looks for the cause of a denial in an audit log.
func wantWhy(t *testing.T, d *daemontest.Daemon, words string) {
	t.Helper()
	has := func(l audit.Line) bool { return l.Outcome == "DENIED" && strings.Contains(l.Why, words) }
	if lines := d.Audit(); !slices.ContainsFunc(lines, has) {
		t.Errorf("no denial has %q: %+v", words, lines)
	}
}

func TestAChangeOfPolicyAtTheDaemonAppliesToTheNextCall(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{})).underRanger().start()
	bob := s.as("bob")
	tickets := bob.tickets(command(written, `"endpoints": 1`))
	wantRows(t, bob.rows(command(written)), plainRows(0, 10)...)

	s.changePolicies(maskedAndFiltered()...)
	rows, err := bob.get(tickets...)
	testutil.Must(t, err)
	wantRows(t, rows, bobsRows...)
	wantRows(t, bob.rows(command(written)), bobsRows...)

	s.changePolicies()
	wantRows(t, bob.rows(command(written)), plainRows(0, 10)...)
}

const renamed = "sales.renamed"

// knownAs puts the table's metadata under these names, at the daemon and at the reader.
func (s *site) knownAs(names ...string) *site {
	var entries []string
	for _, name := range names {
		entries = append(entries, fmt.Sprintf("%s: %q", name, s.table.MetadataPath()))
	}
	s.catalog = "tables: {" + strings.Join(entries, ", ") + "}"
	s.daemonCatalog = s.catalog
	return s
}

func TestARenameOutOfTheKeysTablesGivesNoRawRowsOrKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{})).knownAs(renamed)
	s.underRanger(rangertest.On(renamed+".name").Mask("MASK", "bob")).start()
	wantFailure(t, s.as("bob").refusal(command(renamed)), fault.Denied, notVisible)
	wantWhy(t, s.reader, "not among the tables of any key")
	wantDenied(t, s.rawKey("bob"), "")
	wantDenied(t, s.rawKey("bob", client.ReadRestrictions), "upgrade the reader")
}

func TestARenamedTablesMetadataUnderItsOldNameIsNotServedRaw(t *testing.T) {
	t.Parallel()
	for _, index := range []bool{true, false} {
		s := newSite(t, tabletest.Write(t, tabletest.Options{Rows: 1})).knownAs(renamed, written)
		s.tables = "sales.*"
		if !index {
			s.daemonCatalog = unchecked
		}
		s.underRanger(rangertest.On(renamed+".name").Mask("MASK", "bob")).start()
		bob := s.as("bob")
		wantFailure(t, bob.refusal(command(written)), fault.Denied, notVisible)
		wantWhy(t, s.reader, `masks "sales.renamed.name"`)
		wantWhy(t, s.daemon, `masks "sales.renamed.name"`)
		wantRows(t, bob.rows(command(renamed)), "0 xxx-n")
		wantRows(t, bob.listing(), renamed+" id name")
		wantRows(t, s.as("ann").rows(command(written)), "0 row-0")
	}
}

func TestAMaskOnAnotherTableUnderTheKeyCostsNothingIfTheDaemonHasACatalog(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{}))
	s.tables = "sales.*"
	s.underRanger(rangertest.On("sales.other").Filter("id < 0", "bob")).start()
	wantRows(t, s.as("bob").rows(command(written)), plainRows(0, 10)...)
	testutil.Must(t, s.rawKey("bob"))

	s.daemonCatalog = unchecked
	wantFailure(t, s.start().as("bob").refusal(command(written)), fault.Denied, notVisible)
	wantWhy(t, s.reader, "without a catalog")
}

func TestATableWhoseNameHasCapitalsIsServed(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{})).knownAs("sales.Orders")
	s.tables = "sales.*"
	s.underRanger(rangertest.On("sales.orders").Filter("id = 1", "bob")).start()
	wantRows(t, s.as("bob").rows(command("sales.Orders")), "1 row-1")
}

func TestACopyWithoutAKeyShowsNoColumns(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{}))
	first := s.table.Copy(t)
	first.EditMetadata(t, func(metadata map[string]any) {
		for _, member := range []string{"snapshots", "snapshot-log", "current-snapshot-id", "refs", "encryption-keys"} {
			delete(metadata, member)
		}
	})
	s.tables = "sales.*"
	s.catalog = fmt.Sprintf("tables: {%s: %q, sales.copy: %q}", written, s.table.MetadataPath(), first.MetadataPath())
	s.daemonCatalog = s.catalog
	s.underRanger(rangertest.On(written+".name").Deny("select", "bob")).start()
	wantFailure(t, s.as("bob").refusal(command("sales.copy")), fault.Denied, notVisible)
	wantWhy(t, s.reader, "it has no key yet")
	wantRows(t, s.as("bob").listing(), written+" id")
	wantRows(t, s.as("ann").listing(), "sales.copy id name", written+" id name")
}

func TestATokensGroupsReachTheDaemonThroughTheReader(t *testing.T) {
	t.Parallel()
	issuer, ca := certtest.NewIssuer(t), certtest.NewCA(t)
	s, pair := newSite(t, tabletest.Write(t, tabletest.Options{Rows: 3})), ca.Server()
	s.underRanger(
		rangertest.On(written+".*").Allow("select", "group:analysts"),
		rangertest.On(written).Filter("id = 1", "group:temps"),
	)
	s.daemonMore = fmt.Sprintf("groups: {file: %q}\n", certtest.File(t, "temps:tim\n"))
	s.more = fmt.Sprintf("listen: [{address: \"127.0.0.1:0\", tls: {cert_file: %q, key_file: %q}}]\njwt: {idp: %s}",
		pair.CertFile, pair.KeyFile, strings.Replace(issuer.YAML(), "{", "{groups_claim: groups, ", 1))
	conn := s.start().reader.Conn(grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: ca.Pool()})))
	holder := func(subject, groups string, more ...string) user {
		token := issuer.Token(subject, certtest.Claims{"groups": strings.Fields(groups)})
		ctx := metadata.AppendToOutgoingContext(t.Context(), append(more, "authorization", "Bearer "+token)...)
		return user{t, ctx, flightpb.NewFlightServiceClient(conn)}
	}
	wantRows(t, holder("dee", "analysts").rows(command(written)), plainRows(0, 3)...)
	wantRows(t, holder("dee", "analysts").listing(), written+" id name")
	wantRows(t, holder("dee", "analysts temps").rows(command(written)), "1 row-1")
	wantFailure(t, holder("dee", "").refusal(command(written)), fault.Denied, notVisible)
	// They add to the directory's, and an engine's own are not its user's.
	wantRows(t, holder("tim", "analysts").rows(command(written)), "1 row-1")
	engine := holder("engine", "analysts", "keyberg-user", "dee")
	wantFailure(t, engine.refusal(command(written)), fault.Denied, notVisible)
	wantDenied(t, s.rawKey("dee"), "")
}

func TestOnlyATrustedEngineOpensATableAndOnlyForAUser(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{})).underRanger(maskedAndFiltered()...).start()
	req := &pb.OpenTableRequest{Table: written, KeyId: tabletest.KeyID, WrappedKeys: [][]byte{s.kek()}}
	open := func(user string) (*pb.OpenTableResponse, error) {
		return s.daemon.Client().As(user).OpenTable(t.Context(), req)
	}
	if answer := testutil.Value(open("bob")); len(answer.GetPlaintextKeys()) != 1 || answer.GetFilter() == "" {
		t.Errorf("bob's answer has %d keys and the filter %q", len(answer.GetPlaintextKeys()), answer.GetFilter())
	}
	_, err := open("")
	wantDenied(t, err, "names no user")
	wantFailure(t, user{t, t.Context(), s.as("bob").client}.refusal(command(written)), fault.Denied, "only users")

	config := certtest.Read(t, s.daemon.Path(daemontest.ConfigFile))
	for _, about := range []string{`keys: ["*"]`, "tables: [" + written + "]"} {
		deny := `  rules:` + "\n" + `    - {users: ["uid:$UID"], actions: [unwrap], effect: deny, ` + about + "}"
		s.daemon.Configure(strings.Replace(config, "  rules:", deny, 1))
		s.daemon.Start()
		answer := testutil.Value(open("bob"))
		if !strings.HasPrefix(answer.GetRefusal().GetWhy(), "the engine") || len(answer.GetPlaintextKeys()) > 0 {
			t.Errorf("a deny of the engine on %s gives %v", about, answer.GetRefusal())
		}
	}

	s.daemon.Configure(strings.Replace(config, "trusted_engines: [", `trusted_engines: ["cert:CN=x"] #`, 1))
	s.daemon.Start()
	_, err = open("ann")
	wantDenied(t, err, "trusted_engines")
	_, err = s.daemon.Client().As("ann").ListTables(t.Context(), &pb.ListTablesRequest{})
	wantDenied(t, err, "trusted_engines")
}

func TestAMalformedQuestionIsRefused(t *testing.T) {
	t.Parallel()
	engine := newSite(t, tabletest.Write(t, tabletest.Options{})).underRanger().start().daemon.Client().As("bob")
	nameless := &pb.TableSchema{Columns: []*pb.TableColumn{{Id: 1, Paths: []*pb.ColumnPath{{}}}}}
	for words, req := range map[string]*pb.OpenTableRequest{
		"not a table's name": {Table: "sales.*"},
		"key_id is missing":  {Table: written, WrappedKeys: [][]byte{{1}}},
		"has no name":        {Table: written, KeyId: tabletest.KeyID, Schema: nameless},
		"more than 100":      {Table: written, KeyId: tabletest.KeyID, WrappedKeys: make([][]byte, 101)},
		"query_id":           {Table: written, QueryId: strings.Repeat("x", 65)},
	} {
		_, err := engine.OpenTable(t.Context(), req)
		if !errors.Is(err, client.ErrInvalidRequest) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %s", err, words)
		}
	}
}

func TestASidecarPassesEachQuestionOnForItsOwnTrustedEngines(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{})).underRanger(maskedAndFiltered()...).start()
	hub := s.daemon
	upstream := fmt.Sprintf("providers: {hub: {type: upstream, address: %q}}\n", hub.Addresses[0])
	const own = `policy:
  impersonation: [{new_user: ".*"}]
  rules: [{users: [bob], keys: ["*"], actions: [scan]}]
`
	for _, policy := range []string{"", own + `  trusted_engines: ["uid:$UID"]`} {
		s.daemon = daemontest.Start(t, upstream+policy)
		bob := s.at(s.replica(), "bob")
		tickets := bob.tickets(command(written, `"endpoints": 1`))
		for range 2 {
			before := len(hub.Audit())
			wantRows(t, testutil.Value(bob.get(tickets...)), bobsRows...)
			if got := len(hub.Audit()) - before; got != 2 {
				t.Errorf("the hub has got %d of a read's 2 questions", got)
			}
		}
		wantRows(t, bob.listing(), written+" id name")
	}
	wantFailure(t, s.at(s.replica(), "ann").refusal(command(written)), fault.Denied, notVisible)
	s.daemon = daemontest.Start(t, upstream+own)
	s.reader = s.replica()
	wantFailure(t, s.as("bob").refusal(command(written)), fault.Denied, "does not decide for this reader")
	wantWhy(t, s.reader, "trusted_engines")
}

func TestAnOldDaemonIsToBeUpgradedFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{}))
	s.daemon = daemontest.New(t, "")
	old := grpc.NewServer()
	listener := testutil.Value(net.Listen("unix", s.daemon.Path(daemontest.Socket)))
	go func() { _ = old.Serve(listener) }()
	t.Cleanup(old.Stop)
	wantFailure(t, s.at(s.replica(), "ann").refusal(command(written)), fault.GateUnavailable, "upgrade the hub first")

	sidecar := fmt.Sprintf("providers: {hub: {type: upstream, address: %q}}", s.daemon.Addresses[0])
	s.daemon = daemontest.Start(t, sidecar)
	ann := s.at(s.replica(), "ann")
	wantFailure(t, ann.refusal(command(written)), fault.GateUnavailable, "upgrade the hub first")
	wantFailure(t, ann.failedListing(), fault.GateUnavailable, "upgrade the hub first")
}

func TestTheReadersOwnRulesCanOnlyDeny(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{})).underRanger().start()
	for _, about := range []string{`keys: ["*"]`, "keys: [" + tabletest.KeyID + "]", "tables: [" + written + "]"} {
		s.readerRules = "    - {users: [bob], actions: [scan], effect: deny, " + about + "}\n" +
			`    - {users: [ann], actions: [unwrap], effect: deny, keys: ["*"]}` + "\n"
		reader := s.replica()
		wantFailure(t, s.at(reader, "bob").refusal(command(written)), fault.Denied, "")
		wantWhy(t, reader, "policy.rules[1] denies it")
		wantRows(t, s.at(reader, "ann").rows(command(written)), plainRows(0, 10)...)
	}
}

func TestTheReadersDenyOnATableCoversItsStagingNames(t *testing.T) {
	t.Parallel()
	const backup = written + "__dbt_backup"
	s := newSite(t, tabletest.Write(t, tabletest.Options{Rows: 1})).knownAs(backup)
	s.readerRules = "    - {users: [bob], actions: [scan], effect: deny, tables: [" + written + "]}\n"
	s.underRanger().start()
	wantRows(t, s.as("ann").rows(command(backup)), "0 row-0")
	wantFailure(t, s.as("bob").refusal(command(backup)), fault.Denied, notVisible)
}

func TestAListingDoesNotNameABrokenTableThatTheReaderDenies(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{Rows: 1}))
	s.catalog = fmt.Sprintf("tables: {%s: %q}", written, certtest.File(t, "no metadata"))
	s.readerRules = "    - {users: [bob], actions: [scan], effect: deny, tables: [" + written + "]}\n"
	s.underRanger().start()
	wantFailure(t, s.as("ann").failedListing(), fault.FileFailed, written)
	wantRows(t, s.as("bob").listing())
}

func TestARuleOnATableGivesWhatRangerDoesNotWithhold(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{Rows: 1}))
	s.daemonRules = "    - {users: [dee, eve], tables: [" + written + "], actions: [unwrap, scan]}\n"
	s.underRanger(rangertest.On(written+".name").Mask("MASK", "eve")).start()
	wantRows(t, s.as("dee").rows(command(written)), "0 row-0")
	wantRows(t, s.as("eve").rows(command(written)), "0 xxx-n")
}

func TestTheConstantsOfAUsersOwnFilterReachNoLog(t *testing.T) {
	t.Parallel()
	s := newSite(t, tabletest.Write(t, tabletest.Options{})).underRanger(maskedAndFiltered()...).start()
	bob := s.as("bob")
	wantRows(t, bob.rows(command(written, `"filter": "name = 'PRIVATE'"`)))
	for _, bad := range []*flight.FlightDescriptor{
		command(written, `"filter": "id = 'PRIVATE'"`),
		command(written, `"filter": "name = 'PRIVATE' and"`),
		command(written, `"filter": {"type": "eq", "term": "id", "value": "PRIVATE"}`),
		command(written, `"filter": PRIVATE`),
	} {
		wantFailure(t, bob.refusal(bad), fault.InvalidRequest, "")
	}
	for _, d := range []*daemontest.Daemon{s.reader, s.daemon} {
		if logs := d.Log() + certtest.Read(t, d.Path(daemontest.AuditLog)); strings.Contains(logs, "PRIVATE") {
			t.Errorf("the logs have the constant:\n%s", logs)
		}
	}
}
