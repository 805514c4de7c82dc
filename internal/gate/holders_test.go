package gate_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/glob"
	"github.com/keyberg/keyberg/internal/gate/holders"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const (
	released    = fault.Reason("")
	withheld    = fault.Denied
	unavailable = fault.GateUnavailable
)

func runInLake(t *testing.T, tests map[string]func(*lake)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { inLake(t, test) })
	}
}

// masked makes sales.customers, on which ann has a mask, and lets the hubs see it.
func (l *lake) masked() holders.WrappedKey {
	l.setPolicies(mask("sales.customers"))
	key := l.create("sales.customers")
	l.settle()
	return key
}

func TestTablesDecide(t *testing.T) {
	runInLake(t, map[string]func(*lake){
		"a mask on one table leaves the other's key": func(l *lake) {
			customers := l.masked()
			orders := l.create("sales.orders")
			l.unwrapsAs("ann", customers, withheld)
			l.scansAs("ann", "sales.customers", customers, released)
			key, err := l.hubs[0].unwrap(as("ann"), orders)
			if err != nil || !slices.Equal(key.Tables, []string{"sales.orders"}) {
				l.Errorf("a new table's key comes with the tables %q and the error %v", key.Tables, err)
			}
			l.unwrapsAs("bob", orders, withheld)
			l.scansAs("ann", "sales.orders", customers, withheld)
		},
		"whoever wrapped a key has it until a table holds it": func(l *lake) {
			l.hubs = append(l.hubs, l.startHub())
			l.masked()
			key := testutil.Value(l.hubs[0].wrap("ann", "sales"))
			l.unwrapsAs("ann", key, released)
			l.unwrapsAs("etl", key, released)
			l.unwrapsAs("ann", testutil.Value(l.hubs[0].wrap("etl", "sales")), withheld)
			l.register("sales.customers", key)
			l.settle()
			l.unwrapsAs("ann", key, withheld)
		},
		"wrapping takes create or update on some table": func(l *lake) {
			l.setOnly(
				rangertest.On("sales.one").Allow("create", "ann"), rangertest.On("sales.two.*").Allow("update", "bob"),
				rangertest.On("sales.*.*").Allow("select", "cy"), rangertest.On("hr.*.*").Allow("create", "cy"))
			for user, reason := range map[string]fault.Reason{"ann": released, "bob": released, "cy": withheld} {
				_, err := l.hubs[0].wrap(user, "sales")
				l.want(user+" wraps", err, reason)
			}
		},
		"a table outside the route withholds, and does not grant": func(l *lake) {
			l.setPolicies(rangertest.On("sale.*.*").Allow("select", "ann", "bob"), mask("sale.typo"))
			key := l.create("sale.typo")
			l.unwrapsAs("ann", key, withheld)
			l.unwrapsAs("bob", key, withheld)
			l.unwrapsAs("etl", key, released)
			l.unwrapsAs("ann", testutil.Value(l.hubs[0].wrap("etl", "sales")), withheld)
		},
		"rules name tables": func(l *lake) {
			rule := func(effect policy.Effect, user, table string) policy.Rule {
				return policy.Rule{
					Users: []glob.Pattern{glob.Compile(user)}, Tables: []string{table},
					Actions: []policy.Action{policy.Unwrap}, Effect: effect,
				}
			}
			l.rules = []policy.Rule{
				rule(policy.Allow, "bob", "sales.invoices"), rule(policy.Allow, "ann", "sales.*"),
				rule(policy.Deny, "etl", "SALES.inv*"),
			}
			l.restart(func() {})
			customers, invoices := l.masked(), l.create("sales.invoices")
			l.unwrapsAs("bob", invoices, released)
			l.unwrapsAs("bob", customers, withheld)
			l.unwrapsAs("ann", customers, withheld)
			l.unwrapsAs("etl", invoices, withheld)
			l.unwrapsAs("etl", customers, released)
		},
		"a lifted mask counts at once": func(l *lake) {
			key := l.masked()
			l.setPolicies()
			l.unwrapsAs("ann", key, released)
		},
		"after a rename both names hold, and then the new one": func(l *lake) {
			l.hubs = append(l.hubs, l.startHub())
			key := l.masked()
			l.rename("sales.customers", "sales.open")
			l.settle()
			l.unwrapsAs("ann", key, withheld)
			l.unwrapsAs("etl", key, released)
			l.restart(func() {})
			l.unwrapsAs("ann", key, withheld)
			time.Sleep(grace)
			l.unwrapsAs("ann", key, released)
		},
		"a grant that moves with a rename keeps working": func(l *lake) {
			l.setOnly(rangertest.On("sales.old.*").Allow("select", "bob"))
			key := l.create("sales.old")
			l.settle()
			l.rename("sales.old", "sales.new")
			l.setOnly(rangertest.On("sales.new.*").Allow("select", "bob"))
			time.Sleep(poll)
			l.unwrapsAs("bob", key, released)
		},
		"a replica judges a table by the policies under which another found it": func(l *lake) {
			l.hubs = append(l.hubs, l.startHub())
			grant := rangertest.On("sales.*.*").Allow("select", "bob")
			l.setPolicies(grant, mask("sales.a"))
			key := l.create("sales.a")
			l.unwrapsAs("bob", key, released)
			l.rename("sales.a", "sales.b")
			l.setPolicies(grant, mask("sales.b"))
			l.unwrapsAs("bob", key, released)
			l.settle()
			l.unwrapsAs("bob", key, released)
			l.unwrapsAs("ann", key, withheld)
		},
		"a table can be renamed back": func(l *lake) {
			key := l.masked()
			l.rename("sales.customers", "sales.other")
			l.settle()
			l.rename("sales.other", "sales.customers")
			l.settle()
			l.scansAs("ann", "sales.customers", key, released)
		},
		"dbt rebuilds a table": func(l *lake) {
			old := l.masked()
			key := l.create("sales.customers__dbt_tmp")
			l.settle()
			l.unwrapsAs("ann", key, withheld)
			l.scansAs("ann", "sales.customers__dbt_tmp", key, withheld)
			l.rename("sales.customers", "sales.customers__dbt_backup")
			l.rename("sales.customers__dbt_tmp", "sales.customers")
			l.scansAs("ann", "sales.customers", key, released)
			l.unwrapsAs("etl", key, released)
			time.Sleep(2 * grace)
			l.unwrapsAs("ann", old, withheld)
			l.unwrapsAs("ann", key, withheld)
		},
		"a dropped table's files can be purged": func(l *lake) {
			l.masked()
			key := l.create("sales.orders")
			l.settle()
			l.drop("sales.orders")
			l.settle()
			l.unwrapsAs("ann", key, released)
			time.Sleep(grace)
			l.unwrapsAs("ann", key, withheld)
			l.unwrapsAs("etl", key, released)
		},
		"the last index serves an outage for max_stale, also after a restart": func(l *lake) {
			customers, orders := l.masked(), l.create("sales.orders")
			l.settle()
			l.locked(func() { l.down = true })
			l.restart(func() {})
			l.setPolicies()
			time.Sleep(maxStale / 2)
			l.unwrapsAs("ann", orders, released)
			l.unwrapsAs("ann", customers, unavailable)
			time.Sleep(maxStale / 2)
			l.unwrapsAs("etl", orders, unavailable)
			l.locked(func() { l.down = false })
			time.Sleep(5 * time.Second)
			l.unwrapsAs("ann", customers, released)
		},
		"a table that fails from a restart on grants for max_stale": func(l *lake) {
			l.masked()
			key := l.create("sales.orders")
			l.settle()
			l.restart(func() { l.locked(func() { l.failures["sales.orders"] = errors.New("status 500") }) })
			time.Sleep(maxStale / 2)
			l.unwrapsAs("ann", key, released)
			time.Sleep(maxStale)
			l.unwrapsAs("ann", key, withheld)
		},
		"what a replica has yet to save wins over what it reads": func(l *lake) {
			key := l.masked()
			l.register("sales.mine", key)
			l.settle()
			index := l.hubs[0].index
			testutil.Must(l, index.Dismiss(l.Context(), "sales.mine"))
			l.storeRefuses.Store(true)
			l.want("accept", index.Accept(l.Context(), "sales.mine"), unavailable)
			l.locked(func() {
				// Another replica dismisses it again.
				i := slices.IndexFunc(l.facts, func(f storedFact) bool { return f.Kind == holders.Dismissed })
				l.facts = append(l.facts, storedFact{Fact: l.facts[i].Fact})
			})
			l.storeRefuses.Store(false)
			l.settle()
			l.hubs = append(l.hubs, l.startHub())
			for i, h := range l.hubs {
				if shared := h.index.Status().Shared; len(shared) != 1 {
					l.Errorf("hub %d has the shared keys %+v", i, shared)
				}
			}
		},
		"one bad table stops no other": func(l *lake) {
			l.setOnly(rangertest.On("sales.orders.*").Allow("select", "bob"))
			l.create("sales.bad")
			l.locked(func() { l.failures["sales.bad"] = holders.ErrUnreadable })
			time.Sleep(2 * maxStale)
			l.unwrapsAs("bob", l.create("sales.orders"), released)
			if status := l.hubs[0].index.Status(); status.Failure != nil || len(status.Unreadable) != 1 {
				l.Errorf("the status is %+v", status)
			}
		},
		"a quiet catalog and a restart cost no KMS call": func(l *lake) {
			l.masked()
			l.register("sales.junk", holders.WrappedKey{KeyID: "sales", Wrapped: testutil.Random(44)})
			l.settle()
			before := l.unwraps.Load()
			time.Sleep(time.Hour)
			l.drop("sales.junk")
			l.restart(func() {})
			if calls := l.unwraps.Load() - before; calls != 0 {
				l.Errorf("the KMS was asked %d times", calls)
			}
		},
		"status names a key that was released before its mask": func(l *lake) {
			l.unwrapsAs("etl", l.masked(), released)
			l.unwrapsAs("ann", l.create("sales.orders"), released)
			l.setPolicies(mask("sales.customers"), mask("sales.orders"))
			hub := l.hubs[0]
			got := hub.ReleasedAndRestricted(hub.index.Status().Released)
			if !slices.Equal(got, []string{"sales.orders"}) {
				l.Errorf("the status names %q", got)
			}
		},
	})
}

func TestEvasions(t *testing.T) {
	// cannot checks that ann has no way to the key, now and when every timer has run out.
	cannot := func(l *lake, key holders.WrappedKey, names ...string) {
		l.Helper()
		for range 2 {
			l.unwrapsAs("ann", key, withheld)
			for _, name := range names {
				l.scansAs("ann", name, key, withheld)
			}
			time.Sleep(2 * grace)
		}
	}
	runInLake(t, map[string]func(*lake){
		"a copy, until it is dismissed": func(l *lake) {
			key := l.masked()
			l.register("sales.mine", key)
			cannot(l, key, "sales.mine")
			l.setPolicies(mask("sales.customers"), mask("sales.mine"))
			l.scansAs("ann", "sales.customers", key, withheld)
			if shared := l.hubs[0].index.Status().Shared; len(shared) != 1 || len(shared[0].Holders) != 2 {
				l.Errorf("the status has the shared keys %+v", shared)
			}
			testutil.Must(l, l.hubs[0].index.Dismiss(l.Context(), "sales.mine"))
			l.scansAs("ann", "sales.customers", key, released)
			cannot(l, key, "sales.mine")
		},
		"a copy of a table that is not yet seen, with a hint": func(l *lake) {
			l.setPolicies(mask("sales.customers"))
			l.create("sales.customers")
			l.settle()
			key := l.create("sales.customers")
			l.register("sales.mine", key)
			caller := as("ann")
			caller.Table = "sales.mine"
			_, err := l.hubs[0].unwrap(caller, key)
			l.want("ann unwraps with a hint", err, withheld)
			cannot(l, key, "sales.mine")
		},
		"a copy of a table that cannot be read": func(l *lake) {
			l.setPolicies(mask("sales.customers"))
			l.locked(func() { l.failures["sales.customers"] = errors.New("status 500") })
			key := l.create("sales.customers")
			l.register("sales.mine", key)
			l.unwrapsAs("ann", key, unavailable)
			time.Sleep(grace)
			cannot(l, key, "sales.mine")
		},
		"an edited uuid, after the original is dropped": func(l *lake) {
			key := l.masked()
			l.drop("sales.customers")
			l.locked(func() { l.tables["sales.mine"] = holders.Table{UUID: "new", Keys: []holders.WrappedKey{key}} })
			cannot(l, key, "sales.mine")
		},
		"a rewrapped key": func(l *lake) {
			key := l.masked()
			for _, mode := range []keys.Mode{keys.Direct, keys.Envelope} {
				other := testutil.Value(l.hubs[0].rewrap("ann", key, "sales", mode))
				cannot(l, other)
				l.register("sales.mine", other)
				cannot(l, other, "sales.mine")
			}
		},
		"a move to another master key": func(l *lake) {
			key := l.masked()
			_, err := l.hubs[0].rewrap("ann", key, "own", keys.Direct)
			l.want("ann moves it", err, withheld)
			cannot(l, testutil.Value(l.hubs[0].rewrap("etl", key, "own", keys.Direct)))
		},
		"another name of the master key": func(l *lake) {
			l.setPolicies(mask("sales.customers"))
			key := testutil.Value(l.hubs[0].wrap("etl", "sales"))
			aliased := holders.WrappedKey{KeyID: "alias", Wrapped: key.Wrapped}
			l.register("sales.customers", aliased)
			l.register("sales.mine", key)
			cannot(l, key, "sales.mine")
			cannot(l, aliased)
		},
		"an old metadata file, whose key the table has let go": func(l *lake) {
			old := l.masked()
			l.create("sales.customers")
			l.register("sales.mine", old)
			cannot(l, old, "sales.mine")
			cannot(l, old, "sales.customers")
		},
		"a dropped name that is made again without its mask": func(l *lake) {
			key := l.masked()
			l.drop("sales.customers")
			l.settle()
			l.setPolicies()
			l.unwrapsAs("ann", l.create("sales.customers"), released)
			cannot(l, key)
			l.register("sales.customers", key)
			cannot(l, key, "sales.customers")
			testutil.Must(l, l.hubs[0].index.Accept(l.Context(), "sales.customers"))
			l.unwrapsAs("ann", key, released)
		},
		"a dropped table that comes back, perhaps with other columns": func(l *lake) {
			key := l.masked()
			l.drop("sales.customers")
			time.Sleep(poll)
			l.register("sales.customers", key)
			l.settle()
			cannot(l, key, "sales.customers")
		},
		"a mask that moves before the rename is seen": func(l *lake) {
			key := l.masked()
			l.rename("sales.customers", "sales.clients")
			l.setPolicies(mask("sales.clients"))
			cannot(l, key, "sales.customers")
			l.scansAs("ann", "sales.clients", key, released)
		},
		"a mask that is missing for a while after a rename": func(l *lake) {
			key := l.masked()
			l.rename("sales.customers", "sales.clients")
			l.setPolicies()
			time.Sleep(grace / 2)
			l.unwrapsAs("ann", key, withheld)
		},
		"a renamed table's metadata under its old name": func(l *lake) {
			key := l.masked()
			l.rename("sales.customers", "sales.clients")
			l.setPolicies(mask("sales.clients"))
			l.register("sales.customers", key)
			cannot(l, key, "sales.customers")
		},
		"a copy that outlives its original, and a restart": func(l *lake) {
			key := l.masked()
			l.register("sales.mine", key)
			l.settle()
			l.drop("sales.customers")
			l.rename("sales.mine", "sales.moved")
			l.settle()
			l.restart(func() { l.setPolicies() })
			cannot(l, key, "sales.moved")
		},
		"a drop and a copy while the daemon is stopped": func(l *lake) {
			key := l.masked()
			l.restart(func() {
				l.drop("sales.customers")
				l.register("sales.mine", key)
				l.setPolicies()
			})
			cannot(l, key, "sales.mine")
		},
		"a copy that is registered a poll after the drop": func(l *lake) {
			key := l.masked()
			l.drop("sales.customers")
			time.Sleep(poll + time.Second)
			l.register("sales.mine", key)
			cannot(l, key, "sales.mine")
		},
		"a copy of a staging table under its base name, perhaps with other columns": func(l *lake) {
			l.setPolicies(mask("sales.customers"))
			key := l.create("sales.customers__dbt_tmp")
			l.settle()
			l.register("sales.customers", key)
			cannot(l, key, "sales.customers")
			l.drop("sales.customers__dbt_tmp")
			cannot(l, key, "sales.customers")
		},
		"another name of the master key, before the table is seen": func(l *lake) {
			l.rules = append(l.rules, policy.Rule{
				Users: []glob.Pattern{glob.Compile("ann")}, Tables: []string{"sales.customers"},
				Actions: []policy.Action{policy.Unwrap}, Effect: policy.Deny,
			})
			l.restart(func() {})
			aliased := func(key holders.WrappedKey) holders.WrappedKey {
				return holders.WrappedKey{KeyID: "alias", Wrapped: key.Wrapped}
			}
			cannot(l, aliased(l.create("sales.customers")))
			l.unwrapsAs("ann", aliased(l.create("sales.orders")), released)
			l.unwrapsAs("ann", testutil.Value(l.hubs[0].wrap("etl", "alias")), released)
			own := testutil.Value(l.hubs[0].wrap("etl", "own"))
			l.locked(func() { l.down = true })
			l.unwrapsAs("ann", aliased(l.create("sales.customers")), unavailable)
			l.unwrapsAs("ann", own, released)
		},
		"a copy that takes an old table's place during an outage after the drop": func(l *lake) {
			l.create("sales.mine")
			key := l.masked()
			l.drop("sales.customers")
			time.Sleep(poll)
			l.locked(func() { l.down = true })
			time.Sleep(grace)
			l.register("sales.mine", key)
			l.locked(func() { l.down = false })
			l.settle()
			cannot(l, key, "sales.mine")
		},
		"a copy of a new table, when the name's last table is dismissed": func(l *lake) {
			old := l.masked()
			l.rename("sales.customers", "sales.archive")
			key := l.create("sales.customers")
			l.register("sales.mine", key)
			l.settle()
			index := l.hubs[0].index
			l.want("dismiss both tables", index.Dismiss(l.Context(), "sales.customers"), fault.InvalidRequest)
			cannot(l, key, "sales.mine")
			testutil.Must(l, index.Dismiss(l.Context(), "sales.mine"))
			testutil.Must(l, index.Dismiss(l.Context(), "sales.customers"))
			l.unwrapsAs("ann", old, released)
			cannot(l, key, "sales.mine")
		},
		"a mask that goes while its table fails, after a restart": func(l *lake) {
			key := l.masked()
			l.restart(func() { l.locked(func() { l.failures["sales.customers"] = errors.New("status 500") }) })
			l.unwrapsAs("etl", key, released)
			time.Sleep(grace)
			l.setPolicies()
			l.settle()
			l.drop("sales.customers")
			l.settle()
			l.register("sales.mine", key)
			cannot(l, key, "sales.mine")
		},
		"a copy of a new table that is renamed during two searches": func(l *lake) {
			l.setPolicies(mask("sales.new"), mask("sales.customers"), mask("sales.slow"))
			l.create("sales.slow")
			l.settle()
			key := l.create("sales.new")
			l.register("sales.mine", key)
			loose := testutil.Value(l.hubs[0].wrap("etl", "sales"))
			l.delay("", 2*time.Second)
			l.delay("sales.slow", 2*time.Second)
			var others sync.WaitGroup
			defer others.Wait()
			others.Go(func() {
				// This listing begins before the rename, and ends after ann's search has missed the old name.
				time.Sleep(3 * time.Second)
				others.Go(func() { _ = l.hubs[0].scan("etl", "sales.none", loose) })
				time.Sleep(time.Second / 2)
				l.rename("sales.new", "sales.customers")
			})
			caller := as("ann")
			caller.Table = "sales.mine"
			_, err := l.hubs[0].unwrap(caller, key)
			l.want("ann unwraps", err, withheld)
		},
		"a staging name": func(l *lake) {
			key := l.masked()
			l.register("sales.customers__dbt_tmp", key)
			cannot(l, key, "sales.customers__dbt_tmp")
		},
	})
}

func TestWaits(t *testing.T) {
	// The clock is fake, so these times are exact.
	within := func(l *lake, limit time.Duration, do func()) {
		l.Helper()
		start := time.Now()
		do()
		if took := time.Since(start); took > limit+time.Second/2 {
			l.Errorf("it took %v, and not %v at most", took, limit)
		}
	}
	relayed := func(l *lake, key holders.WrappedKey) {
		l.Helper()
		caller := as("ann")
		caller.Hops = 1
		within(l, 9*time.Second, func() {
			_, err := l.hubs[0].unwrap(caller, key)
			l.want("a sidecar asks", err, unavailable)
		})
	}
	runInLake(t, map[string]func(*lake){
		"a sidecar is answered before it gives up on the hub": func(l *lake) {
			l.masked()
			l.delay("sales.customers", 12*time.Second)
			key := l.create("sales.orders")
			relayed(l, key)
			l.unwrapsAs("ann", key, released)
		},
		"all of a request's searches share its time": func(l *lake) {
			l.masked()
			l.delay("", 15*time.Second)
			key := l.create("sales.orders")
			within(l, 20*time.Second, func() { l.unwrapsAs("ann", key, unavailable) })
		},
		"a store that hangs holds up neither a wrap nor a search": func(l *lake) {
			l.masked()
			key := l.create("sales.orders")
			l.storeHangs.Store(true)
			time.Sleep(poll)
			relayed(l, key)
			within(l, 3*time.Second, func() { l.create("sales.other") })
		},
		"one user's searches leave room for another's": func(l *lake) {
			l.create("sales.slow")
			l.masked()
			l.setPolicies(mask("sales.customers"), rangertest.On("sales.own.*").Allow("select", "bob"))
			l.delay("sales.slow", 15*time.Second)
			loose := testutil.Value(l.hubs[0].wrap("etl", "sales"))
			var searches sync.WaitGroup
			defer searches.Wait()
			for range 10 {
				searches.Go(func() { _, _ = l.hubs[0].unwrap(as("bob"), loose) })
				time.Sleep(time.Second / 2)
			}
			key := l.create("sales.orders")
			within(l, time.Second, func() { l.unwrapsAs("ann", key, released) })
		},
	})
}
