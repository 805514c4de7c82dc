package gate_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/base/glob"
	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/format/keyfile"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/holders"
	"github.com/keyberg/keyberg/internal/gate/holders/state"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/gate/ranger"
	"github.com/keyberg/keyberg/internal/gate/running"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/internal/keys/breaker"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	"github.com/keyberg/keyberg/providers/keyring"
)

type fixedCatalog map[string]holders.Table

func (c fixedCatalog) List(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(c)), nil
}

func (c fixedCatalog) Read(_ context.Context, name string) (holders.Table, error) {
	return c[name], nil
}

// BenchmarkHolders has 10,000 tables in one database, of which every third has a policy of its own.
func BenchmarkHolders(b *testing.B) {
	quiet := slog.New(slog.DiscardHandler)
	ring := filepath.Join(b.TempDir(), "keyring.json")
	testutil.Must(b, keyfile.Create(ring, "sales"))
	router := keys.NewRouter([]keys.Route{{
		Match: glob.Compile("sales"), Tables: []string{"sales.*"},
		Target: keys.Target{Backend: &keys.KMS{
			Provider: testutil.Value(keyring.New(ring)), Guard: breaker.New(breaker.Options{Local: true}, quiet),
			Cache: testutil.Value(cache.New(cache.Options{TTL: time.Hour, MaxEntries: 100_000})),
		}},
	}})
	catalog := fixedCatalog{}
	var wrapped [][]byte
	policies := []rangertest.Policy{rangertest.On("sales.*.*").Allow("select", "group:analysts")}
	for i := range 10_000 {
		name := fmt.Sprint("sales.t", i)
		key := testutil.Value(router.Generate(b.Context(), keys.Request{KeyID: "sales"}, 16))
		wrapped = append(wrapped, key.Wrapped)
		held := []holders.WrappedKey{{KeyID: "sales", Wrapped: key.Wrapped}}
		catalog[name] = holders.Table{KeyID: "sales", Keys: held}
		if i%3 == 0 {
			policies = append(policies, rangertest.On(name+".email").Mask("MASK_NULL", "group:support"))
		}
	}
	options := ranger.Options{Kind: ranger.Hive, File: certtest.File(b, rangertest.Export(policies...)), Offline: true}
	hive := testutil.Value(testutil.Value(ranger.Open(options, nil)).Policies())
	store := testutil.Value(state.OpenFile(filepath.Join(b.TempDir(), "state"), quiet))
	defer store.Close()
	index := testutil.Value(holders.Open(b.Context(), holders.Options{
		Catalog: catalog, Store: store, Poll: poll, MaxStale: maxStale, RenameGrace: grace, Logger: quiet,
	}))
	groups := []string{"staff", "analysts", "emea"}
	opts := gate.Options{
		Policy:     &policy.Policy{Impersonation: newPolicy(b, "allow x wrap x").Impersonation},
		Groups:     func(context.Context, string) ([]string, error) { return groups, nil },
		RangerHive: func() (*ranger.Policies, error) { return hive, nil },
	}
	unchecked := gate.New(router, running.NewList(), opts)
	opts.Holders = index
	indexed := gate.New(router, running.NewList(), opts)
	for range 2 {
		testutil.Must(b, index.Refresh(b.Context()))
	}

	var callers []identity.Caller
	for i := range 50 {
		callers = append(callers, as(fmt.Sprint("user", i)))
	}
	unwrap := func(g *gate.Gate) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				access := gate.Access{Action: policy.Unwrap, KeyID: "sales", Wrapped: wrapped[rand.N(len(wrapped))]}
				caller := callers[rand.N(len(callers))]
				testutil.Must(b, g.Do(b.Context(), caller, access, func(ctx context.Context, r *gate.Request) error {
					_, err := r.Unwrap(ctx, nil)
					return err
				}))
			}
		}
	}
	b.Run("unchecked", unwrap(unchecked))
	b.Run("indexed", unwrap(indexed))
	b.Run("pass", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			testutil.Must(b, index.Refresh(b.Context()))
		}
	})
}
