package e2e_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/faultproxy"
	"github.com/keyberg/keyberg/internal/testing/ldaptest"
	"github.com/keyberg/keyberg/internal/testing/pgtest"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// oddNames would be ann's, or break a query, if they did not stay text.
var oddNames = []string{"*", "a*", "ann)(uid=*", `\61nn`, "ann' OR ''='", `ann"`}

// An outageConfig makes a daemon reach a source at address. By that source ann has
// key "a", and bob has not. What it has learnt serves for an hour or so, unless brief.
type outageConfig func(address string, brief bool) string

func maxStale(brief bool) string {
	if brief {
		return "max_stale: 500ms"
	}
	return "max_stale: 1h"
}

// testSourceOutages puts a proxy before the source at target, and breaks it in each way.
func testSourceOutages(t *testing.T, setting, target string, config outageConfig) {
	run, wait := sideBySide(t)
	defer wait()
	for _, mode := range []faultproxy.Mode{faultproxy.Reset, faultproxy.Garbage} {
		var proxy *faultproxy.Proxy
		if strings.HasPrefix(target, "http:") {
			proxy = httpProxy(t, target)
		} else {
			proxy = faultproxy.TCP(t, "tcp", target, nil)
		}
		lasting, brief := withMetrics+config(proxy.Address(), false), withMetrics+config(proxy.Address(), true)
		run(string(mode), func(t *testing.T) { testSourceOutage(t, setting, proxy, mode, lasting, brief) })
	}
}

func testSourceOutage(t *testing.T, setting string, proxy *faultproxy.Proxy, mode faultproxy.Mode,
	lastingYAML, briefYAML string) {
	// serves reports whether ann is served. Whatever the answer, bob is not.
	serves := func(c *client.Client) bool {
		t.Helper()
		err := useKey(t, c.As("bob"), "a")
		if !errors.Is(err, client.ErrDenied) && !errors.Is(err, client.ErrGateUnavailable) {
			t.Fatalf("bob gets %v", err)
		}
		err = useKey(t, c.As("ann"), "a")
		if err != nil && !errors.Is(err, client.ErrGateUnavailable) {
			t.Fatalf("ann gets %v", err)
		}
		return err == nil
	}
	awaitHealth := func(d *daemontest.Daemon, failing int) {
		t.Helper()
		c, stranger := d.Client(), 0
		daemontest.Await(t, fmt.Sprint("status and metric have failing = ", failing), func() bool {
			// A directory is asked only about users who are not in the cache.
			stranger++
			if useKey(t, c.As(fmt.Sprint("stranger", failing, stranger)), "a") == nil {
				t.Fatal("a stranger has the key")
			}
			_, scrape := get(t, d, "/metrics", "")
			return strings.Contains(scrape, fmt.Sprintf("keyberg_source_failing{setting=%q} %d\n", setting, failing)) &&
				slices.ContainsFunc(statusOf(t, c).GetSources(), func(s *pb.SourceStatus) bool {
					return s.GetSetting() == setting && s.GetLastGoodTime() != nil &&
						(s.GetError() != "") == (failing == 1)
				})
		})
	}
	lasting, brief := daemontest.Start(t, lastingYAML), daemontest.Start(t, briefYAML)
	p, b := lasting.Client(), brief.Client()
	daemontest.Await(t, "both serve", func() bool { return serves(p) && serves(b) })
	awaitHealth(lasting, 0)

	proxy.Set(mode)
	awaitHealth(lasting, 1)
	daemontest.Await(t, "the last good state runs out", func() bool { return !serves(b) })
	testutil.Must(t, useKey(t, p.As("ann"), "a"))
	wantError(t, useKey(t, p.As("bob"), "a"), client.ErrDenied)
	wantError(t, useKey(t, p, "a"), client.ErrDenied)
	late := daemontest.Start(t, lastingYAML).Client()
	if serves(late) {
		t.Error("a daemon serves that has never heard from the source")
	}

	proxy.Set(faultproxy.Pass)
	daemontest.Await(t, "all serve again", func() bool { return serves(b) && serves(late) })
	awaitHealth(lasting, 0)
}

const withAdmin = `{users: ["uid:$UID"], actions: [admin]}`

func TestLDAPThroughADaemon(t *testing.T) {
	t.Parallel()
	directory := ldaptest.Start(t)
	directory.AddUser("ann")
	directory.AddUser("bob")
	directory.SetGroup("sales", ldaptest.User("ann"), ldaptest.User("bob"))
	directory.SetGroup("temps", ldaptest.User("bob"))
	config := func(address string, brief bool) string {
		changes := []string{"url=ldap://" + address}
		if brief {
			changes = append(changes, "hadoop.security.groups.cache.secs=1")
		}
		// ann and bob need no group to be allowed, so to lose groups would let bob in.
		return fmt.Sprintf(`groups: {ldap: {core_site: %q}}
policy:
  rules:
    - {users: ["ann", "bob", "B*"], groups: [sales], keys: [a], actions: [generate]}
    - {groups: [temps], keys: [a], actions: ["*"], effect: deny}
    - %s
`, directory.CoreSite(changes...), withAdmin) + actForAnyone
	}
	c := daemontest.Start(t, config(directory.Address, false)).Client()
	testutil.Must(t, useKey(t, c.As("ann"), "a"))
	for _, user := range append([]string{"bob", "Bob", "BOB", "ANN", "ａｎｎ"}, oddNames...) {
		if err := useKey(t, c.As(user), "a"); !errors.Is(err, client.ErrDenied) {
			t.Errorf("%s gets %v", user, err)
		}
	}
	testSourceOutages(t, "groups", directory.Address, config)
}

func TestRangerAdminThroughADaemon(t *testing.T) {
	t.Parallel()
	admin := rangertest.New(t, "hive", "hive", rangertest.On("sales.*.*").Allow("update", "ann", "bob"),
		rangertest.On("sales.pay.*").Deny("update", "bob"))
	testSourceOutages(t, "policy.ranger", admin.URL, func(address string, brief bool) string {
		return fmt.Sprintf(`keys: [{match: a, provider: local, tables: ["sales.*"]}]
catalog: {unchecked: true}
policy:
  ranger: {url: "http://%s", service: hive, poll: 50ms, %s}
  rules: [{users: ["*"], keys: ["*"], actions: ["*"]}]
`, address, maxStale(brief)) + actForAnyone
	})
}

func TestPostgresThroughDaemons(t *testing.T) {
	t.Parallel()
	db, ctx := pgtest.Start(t), t.Context()
	config := func(address string, brief bool) string {
		return fmt.Sprintf("resource_groups: {postgres: {url: %q, environment: test}, refresh: 50ms, %s}\n",
			strings.Replace(db.URL, db.Address, address, 1), maxStale(brief))
	}
	one := daemontest.Start(t, config(db.Address, false)).Client()
	two := daemontest.Start(t, config(db.Address, false)).Client()
	await := func(c *client.Client, user string, want error) {
		t.Helper()
		daemontest.Await(t, fmt.Sprintf("%s gets %v", user, want),
			func() bool { return errors.Is(useKey(t, c.As(user), "a"), want) })
	}
	selectUser := func(c *client.Client, pattern string) *pb.Selector {
		t.Helper()
		resp, err := c.Admin().CreateSelector(ctx,
			&pb.CreateSelectorRequest{Selector: &pb.Selector{User: &pattern, Group: new("all")}})
		testutil.Must(t, err)
		return resp.GetSelector()
	}
	await(two, "ann", client.ErrDenied)
	testutil.Must(
		t,
		errOf(
			one.Admin().CreateResourceGroup(
				ctx,
				&pb.CreateResourceGroupRequest{
					Group: &pb.ResourceGroup{Path: "all", HardConcurrencyLimit: new(int32(5))},
				},
			),
		),
	)
	selectUser(one, "ann")
	await(two, "ann", nil)

	const quoted = "o'neil' OR 'a'='a' --"
	selector := selectUser(two, quoted)
	await(one, quoted, nil)
	testutil.Must(t, errOf(one.Admin().DeleteSelector(ctx, &pb.DeleteSelectorRequest{Id: selector.GetId()})))
	await(two, quoted, client.ErrDenied)
	for _, user := range append([]string{"ANN"}, oddNames...) {
		wantError(t, useKey(t, two.As(user), "a"), client.ErrDenied)
	}
	testSourceOutages(t, "resource_groups", db.Address, config)
}

func TestPolicyFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	const (
		config = `listen: [{address: "unix://DIR/k.sock"}]
providers: {local: {type: keyring, path: keyring.json}}
keys: [{match: a, provider: local}, {match: b, provider: local, tables: [Sales.ORDERS]}]
catalog: {unchecked: true}
groups:
  file: groups.txt
policy:
  impersonation_file: access.json
  ranger:
    file: hive.json
  rules:
    - users: ["*"]
      keys: [a]
      actions: [generate]
    - groups:
        - temps
      keys: [a]
      actions: [generate]
      effect: deny
`
		access = `{"impersonation": [
  {"new_user": "root", "allow": false},
  {"new_user": ".*"}
]}
`
	)
	hive := rangertest.Export(rangertest.On("SALES.orders.*").Allow("update", "ann", "tim"),
		rangertest.On("sales.Orders.CARD").Deny("update", "group:temps"))
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"clean":    strings.Clone,
		"bom_crlf": func(text string) string { return "\ufeff" + crlf(text) },
		"utf16": func(text string) string {
			saved, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+crlf(text))))
			return string(saved)
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := daemontest.New(t, "")
			for file, text := range map[string]string{
				daemontest.ConfigFile: strings.Replace(config, "DIR", d.Path(""), 1),
				"access.json":         access, "groups.txt": "temps:tim\nstaff:ann\n", "hive.json": hive,
			} {
				putFile(t, d, file, save(text))
			}
			d.Start()
			c := d.Client()
			for _, id := range []string{"a", "b"} {
				testutil.Must(t, useKey(t, c.As("ann"), id))
				wantFailure(t, useKey(t, c.As("tim"), id), client.ErrDenied, "is not allowed")
			}
			wantFailure(t, useKey(t, c.As("root"), "a"), client.ErrDenied, "may not act")

			// A half-written file changes nothing, and a whole one applies with no restart.
			putFile(t, d, "access.json", save(access[:40]))
			testutil.Must(t, useKey(t, c.As("ann"), "a"))
			wantFailure(t, useKey(t, c.As("root"), "a"), client.ErrDenied, "may not act")
			putFile(t, d, "access.json", save(strings.Replace(access, "root", "ann", 1)))
			wantFailure(t, useKey(t, c.As("ann"), "a"), client.ErrDenied, "may not act")
		})
	}
}
