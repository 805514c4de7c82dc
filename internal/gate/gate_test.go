package gate_test

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/glob"
	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/format/keyfile"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/gate/running"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/internal/keys/breaker"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	"github.com/keyberg/keyberg/providers/keyring"
)

// newGate returns a gate before a keyring with the keys "a" and "ab", in which "pii",
// "alias/pii" and "files-*" are one key.
func newGate(t *testing.T, opts gate.Options) *gate.Gate {
	path := filepath.Join(t.TempDir(), "keyring.json")
	testutil.Must(t, errors.Join(keyfile.Create(path, "a"), keyfile.Create(path, "ab")))
	kms := &keys.KMS{
		Provider: testutil.Value(keyring.New(path)),
		Guard:    breaker.New(breaker.Options{Local: true}, slog.New(slog.DiscardHandler)),
		Cache:    testutil.Value(cache.New(cache.Options{TTL: time.Minute, MaxEntries: 10})),
	}
	return gate.New(keys.NewRouter([]keys.Route{
		{Match: glob.Compile("alias/pii"), Target: keys.Target{Backend: kms, Key: "pii"}},
		{Match: glob.Compile("files-*"), Target: keys.Target{Backend: kms, Key: "pii"}},
		{Match: glob.Compile("*"), Target: keys.Target{Backend: kms}},
	}), running.NewList(), opts)
}

// newPolicy reads rules of the form "effect user action [key]", parted by ";".
// The caller uid:1 may impersonate anyone.
func newPolicy(t testing.TB, rules string) *policy.Policy {
	if rules == "" {
		return nil
	}
	p := &policy.Policy{Impersonation: []policy.Impersonation{{OriginalUser: "uid:1", NewUser: ".*"}}}
	err := p.Impersonation[0].Check()
	for text := range strings.SplitSeq(rules, ";") {
		f := strings.Fields(text)
		r := policy.Rule{
			Effect:  policy.Effect(f[0]),
			Users:   []glob.Pattern{glob.Compile(f[1])},
			Actions: []policy.Action{policy.Action(f[2])},
		}
		for _, key := range f[3:] {
			r.Keys = append(r.Keys, glob.Compile(key))
		}
		p.Rules, err = append(p.Rules, r), errors.Join(err, r.Check())
	}
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAuthorize(t *testing.T) {
	const all, ok, denied, invalid = "allow * * *; ", fault.Reason(""), fault.Denied, fault.InvalidRequest
	for name, c := range map[string]struct {
		rules string
		who   string // "caller [user]"
		asks  string // "action [key [new key]]"
		want  fault.Reason
	}{
		"no policy lets anyone act for anyone": {"", "uid:2 ann", "unwrap a", ok},
		"no policy still checks the key id":    {"", "uid:2", "unwrap a/../b", invalid},
		"no policy still checks the new key":   {"", "uid:2", "rewrap a ..", invalid},

		"rule allows":                       {"allow uid:1 unwrap a*", "uid:1", "unwrap ab", ok},
		"another caller is denied":          {"allow uid:1 unwrap a", "uid:10", "unwrap a", denied},
		"another action is denied":          {"allow uid:1 decrypt a", "uid:1", "unwrap a", denied},
		"another key is denied":             {"allow uid:1 unwrap a", "uid:1", "unwrap ab", denied},
		"deny wins after an allow":          {all + "deny uid:1 unwrap a", "uid:1", "unwrap a", denied},
		"deny wins before an allow":         {"deny uid:1 * a; allow * * *", "uid:1", "unwrap a", denied},
		"deny on another key does not":      {all + "deny uid:1 * b", "uid:1", "unwrap a", ok},
		"deny on the user wins":             {all + "deny ann unwrap a", "uid:1 ann", "unwrap a", denied},
		"deny on the caller binds its user": {all + "deny uid:1 unwrap a", "uid:1 ann", "unwrap a", denied},

		"user has her own rights":         {"allow ann unwrap a", "uid:1 ann", "unwrap a", ok},
		"user lacks the caller's rights":  {"allow uid:1 unwrap a", "uid:1 ann", "unwrap a", denied},
		"acting for a user needs a rule":  {"allow * * *", "uid:2 ann", "unwrap a", denied},
		"user cannot spell a caller":      {"allow uid:0 unwrap a", "uid:1 uid:0", "unwrap a", invalid},
		"deny holds for another spelling": {all + "deny * unwrap pii", "uid:1", "unwrap alias/pii", denied},
		"deny holds through a wildcard":   {all + "deny * unwrap *-2026", "uid:1", "unwrap pii", denied},
		"allow holds for its own only":    {"allow * unwrap pii", "uid:1", "unwrap alias/pii", denied},

		"keyless needs the action on any key": {"allow uid:1 encrypt a", "uid:1", "encrypt", ok},
		"keyless needs its own action":        {"allow uid:1 encrypt *", "uid:1", "decrypt", denied},
		"keyless passes a deny on some keys":  {all + "deny uid:1 encrypt a", "uid:1", "encrypt", ok},
		"keyless stops at a deny on all keys": {all + "deny uid:1 encrypt *", "uid:1", "encrypt", denied},

		"admin by its own rule":              {"allow uid:1 admin", "uid:1", "admin", ok},
		"admin gives no key":                 {"allow uid:1 admin", "uid:1", "unwrap a", denied},
		"admin by all actions on all keys":   {"allow uid:1 * *", "uid:1", "admin", ok},
		"admin not by all actions on a key":  {"allow uid:1 * a", "uid:1", "admin", denied},
		"admin never by impersonation":       {"allow ann admin", "uid:1 ann", "admin", denied},
		"admin never for anonymous":          {"allow * * *", "anonymous", "admin", denied},
		"admin not even without a policy":    {"", "anonymous", "admin", denied},
		"admin can be denied":                {all + "deny uid:1 admin", "uid:1", "admin", denied},
		"rewrap in place needs rewrap":       {"allow * rewrap a", "uid:1", "rewrap a a", ok},
		"rewrap alone moves no key":          {"allow * rewrap *", "uid:1", "rewrap a b", denied},
		"move takes unwrap and wrap":         {"allow * unwrap a; allow * wrap b", "uid:1", "rewrap a b", ok},
		"move needs unwrap on the old":       {"allow * wrap a; allow * * b", "uid:1", "rewrap a b", denied},
		"move needs wrap on the new":         {"allow * * a; allow * unwrap b", "uid:1", "rewrap a b", denied},
		"move stops at a deny of the old":    {all + "deny * rewrap a", "uid:1", "rewrap a b", denied},
		"move stops at a deny of the new":    {all + "deny * rewrap b", "uid:1", "rewrap a b", denied},
		"move stops at a deny of a spelling": {all + "deny * wrap pii", "uid:1", "rewrap a alias/pii", denied},
	} {
		t.Run(name, func(t *testing.T) {
			who, asks := strings.Split(c.who+" ", " "), strings.Split(c.asks+"  ", " ")
			access := gate.Access{
				Action:   policy.Action(asks[0]),
				KeyID:    asks[1],
				NewKeyID: asks[2],
				Keyless:  asks[1] == "",
			}
			ran := false
			g := newGate(t, gate.Options{Policy: newPolicy(t, c.rules)})
			caller := identity.Caller{Name: who[0], User: who[1]}
			err := g.Do(t.Context(), caller, access, func(context.Context, *gate.Request) error {
				ran = true
				return nil
			})
			if ran != (c.want == ok) || ran != (err == nil) || err != nil && !errors.Is(err, c.want) {
				t.Errorf("ran: %v; got %v, want %q", ran, err, c.want)
			}
		})
	}
	t.Run("missing key id does not pass for keyless", func(t *testing.T) {
		g := newGate(t, gate.Options{Policy: newPolicy(t, "allow * * a")})
		err := g.Do(t.Context(), identity.Caller{Name: "uid:1"}, gate.Access{Action: policy.Unwrap}, nil)
		if !errors.Is(err, invalid) {
			t.Errorf("got %v", err)
		}
	})
}

func TestCheckUser(t *testing.T) {
	for user, want := range map[string]bool{
		"ann": true, "Ann Lee": true, "uid": true, "team:ann": true,
		"uid:0": false, "cert:x": false, "jwt:k8s:x": false, "aws:x": false, "anonymous": false,
		"ann ": false, "a\nb": false, "\xff": false,
	} {
		if err := gate.CheckUser(user); (err == nil) != want {
			t.Errorf("%q: got %v", user, err)
		}
	}
}
