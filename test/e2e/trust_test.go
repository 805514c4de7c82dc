package e2e_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const (
	trustUs     = `  trusted_engines: ["uid:$UID"]` + "\n"
	trustOthers = `  trusted_engines: ["cert:*"]` + "\n"
)

func declaring(t *testing.T, d *daemontest.Daemon, capabilities ...string) *client.Client {
	return daemontest.Client(t, client.Config{Address: d.Addresses[0], Capabilities: capabilities})
}

// wantRelease asks for a key alone and in a batch. A nil want means that it is given.
func wantRelease(t *testing.T, c *client.Client, keyID string, key client.Key, want error) {
	t.Helper()
	req := client.UnwrapRequest{KeyID: keyID, Wrapped: key.Wrapped}
	got, err := c.UnwrapKey(t.Context(), req)
	wantError(t, err, want)
	if want == nil {
		wantBytes(t, got.Plaintext, key.Plaintext)
	}
	results, err := c.BatchUnwrapKeys(t.Context(), []client.UnwrapRequest{req})
	testutil.Must(t, err)
	wantError(t, results[0].Err, want)
}

func restrictedSales() []rangertest.Policy {
	return []rangertest.Policy{
		rangertest.On("sales.*.*").Allow("select update", "ann", "masked", "filtered", "barred"),
		rangertest.On("sales.orders.id").Allow("select", "narrow"),
		rangertest.On("sales.orders.card").Deny("select", "barred"),
		rangertest.On("sales.orders.card").Mask("MASK_HASH", "masked"),
		rangertest.On("sales.orders").Filter("region = 'east'", "filtered"),
		rangertest.On("own.*.*").Allow("select update", "masked", "stranger"),
	}
}

func TestARestrictedUsersKeyGoesOnlyToATrustedEngineThatDeclaresItself(t *testing.T) {
	t.Parallel()
	const routes = `
keys:
  - {match: a, provider: local, tables: ["sales.*"]}
  - {match: b, provider: local, tables: ["own.*"]}
policy:
` + actForAnyone + byHive
	d := daemontest.New(t, "")
	restartWith(t, d, routes+trustUs, restrictedSales()...)
	plain, engine := d.Client(), declaring(t, d, client.ReadRestrictions)
	key := generate(t, plain.As("ann"), client.GenerateRequest{KeyID: "a"})
	restricted := []string{"masked", "filtered", "barred", "narrow"}
	for _, user := range restricted {
		wantRelease(t, engine.As(user), "a", key, nil)
		wantRelease(t, plain.As(user), "a", key, client.ErrDenied)
		wantRelease(t, declaring(t, d, "catalog-restrictions").As(user), "a", key, client.ErrDenied)
		wantRelease(t, declaring(t, d, client.ReadRestrictions, "catalog-restrictions").As(user), "a", key, nil)
	}
	wantRelease(t, engine.As("ann"), "a", key, nil)
	wantRelease(t, engine.As("stranger"), "a", key, client.ErrDenied)
	wantRelease(t, engine, "a", key, client.ErrDenied)

	// The capability opens nothing but unwrap.
	wantError(t, useKey(t, engine.As("masked"), "a"), client.ErrDenied)
	wantError(
		t,
		errOf(
			engine.As(
				"masked").RewrapKey(t.Context(), client.RewrapRequest{KeyID: "a", Wrapped: key.Wrapped, NewKeyID: "b"}),
		),
		client.ErrDenied,
	)
	wantFailure(t, useKey(t, declaring(t, d, client.ReadRestrictions, "telepathy").As("ann"), "a"),
		client.ErrInvalidRequest, `capability "telepathy"`)

	restartWith(t, d, routes+trustOthers, restrictedSales()...)
	for _, user := range restricted {
		wantRelease(t, engine.As(user), "a", key, client.ErrDenied)
	}
	wantRelease(t, engine.As("ann"), "a", key, nil)
	if !slices.ContainsFunc(d.Audit(), func(l audit.Line) bool {
		return l.User == "masked" && l.Action == "unwrap" && l.Capabilities == client.ReadRestrictions &&
			l.Outcome == "OK"
	}) {
		t.Error("the audit log does not show the capability")
	}
}

func TestAnAliasWithOtherTablesReleasesNothingToAnEngine(t *testing.T) {
	t.Parallel()
	d := daemontest.New(t, "")
	restartWith(t, d, `
keys:
  - {match: sales, provider: local, key: a, tables: ["sales.*"]}
  - {match: "*", provider: local, tables: ["own.*"]}
policy:
`+actForAnyone+byHive+trustUs, append(restrictedSales(), rangertest.On("own.*.*").Allow("select update", "ann"))...)
	key := generate(t, d.Client().As("ann"), client.GenerateRequest{KeyID: "sales"})
	wantRelease(t, declaring(t, d, client.ReadRestrictions).As("masked"), "a", key, client.ErrDenied)
}

func TestRulesReleaseAKeyForScanning(t *testing.T) {
	t.Parallel()
	const rules = "policy:\n" + actForAnyone + trustUs + `  rules:
    - {users: [ann, kept], keys: [a], actions: [generate, unwrap]}
    - {users: [bob, kept, out], keys: [a], actions: [scan]}
    - {users: [kept], keys: [a], actions: [unwrap], effect: deny}
    - {users: [out], keys: [a], actions: [scan], effect: deny}
`
	d := daemontest.Start(t, rules)
	plain, engine := d.Client(), declaring(t, d, client.ReadRestrictions)
	key := generate(t, plain.As("ann"), client.GenerateRequest{KeyID: "a"})
	for user, want := range map[string][2]error{
		"ann": {
			nil, nil}, "bob": {client.ErrDenied, nil}, "kept": {client.ErrDenied, nil},
		"out": {client.ErrDenied, client.ErrDenied},
	} {
		wantRelease(t, plain.As(user), "a", key, want[0])
		wantRelease(t, engine.As(user), "a", key, want[1])
		wantRelease(t, declaring(t, d, "catalog-restrictions").As(user), "a", key, want[0])
	}
	d.Configure(rules + `    - {users: ["uid:$UID"], keys: [a], actions: [unwrap], effect: deny}`)
	d.Start()
	wantRelease(t, engine.As("bob"), "a", key, client.ErrDenied)
}

func TestASidecarPassesTheCapabilityOnAndCachesByIt(t *testing.T) {
	t.Parallel()
	hub := daemontest.New(t, "")
	restartWith(
		t,
		hub,
		`keys: [{match: a, provider: local, tables: ["sales.*"]}]`+"\npolicy:\n"+actForAnyone+byHive+trustUs,
		restrictedSales()...)
	key := generate(t, hub.Client().As("ann"), client.GenerateRequest{KeyID: "a"})
	open := "policy:\n" + actForAnyone + `  rules: [{users: ["*"], keys: ["*"], actions: [unwrap]}]` + "\n"
	for policy, want := range map[string]error{"": nil, open + trustUs: nil, open: client.ErrDenied} {
		sidecar := daemontest.Start(t,
			fmt.Sprintf("providers: {hub: {type: upstream, address: %q}}\n%s", hub.Addresses[0], policy))
		wantRelease(t, declaring(t, sidecar, client.ReadRestrictions).As("masked"), "a", key, want)
		wantRelease(t, sidecar.Client().As("masked"), "a", key, client.ErrDenied)
	}
}
