package cache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyberg/keyberg/internal/secret"
)

const (
	ttl     = 5 * time.Minute
	latency = time.Second
)

// A rig is a cache of two entries in front of a KMS that takes a second.
type rig struct {
	*testing.T
	*Cache
	loads atomic.Int64
}

func run(t *testing.T, ttl time.Duration, cases map[string]func(*rig)) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, err := New(Options{TTL: ttl, MaxEntries: 2})
				if err != nil {
					t.Fatal(err)
				}
				test(&rig{T: t, Cache: c})
			})
		})
	}
}

func id(name string) ID { return ID{Provider: "p", Key: "k", Wrapped: []byte(name)} }
func value() Value      { return Value{Key: secret.New([]byte("key")), Note: "note"} }

func (r *rig) load(ctx context.Context) (Value, error) {
	r.loads.Add(1)
	time.Sleep(latency)
	return value(), ctx.Err()
}

func (r *rig) get(id ID) Result {
	r.Helper()
	got, err := r.Get(r.Context(), id, r.load)
	if err != nil || string(got.Key.Reveal()) != "key" || got.Note != "note" {
		r.Errorf("got %q, %v, %v", got.Key.Reveal(), got.Note, err)
	}
	return got
}

func (r *rig) fill(id ID, v Value, meanwhile func()) time.Duration {
	left, err := r.Fill(func() (ID, Value, error) { meanwhile(); return id, v, nil })
	want(r, "error", err, nil)
	return left
}

// held returns the cache's own copy of a key.
func (r *rig) held(id ID) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	e, _ := r.entries.Peek(id.digest())
	return e.value.Key.Reveal()
}

func (r *rig) wantWiped(key []byte) {
	r.Helper()
	synctest.Wait()
	want(r, "key", string(key), "\x00\x00\x00")
}

func want[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func TestGet(t *testing.T) {
	a := id("a")
	run(t, ttl, map[string]func(*rig){
		"hit does not load": func(r *rig) {
			want(r, "first hit", r.get(a).Hit, false)
			want(r, "second hit", r.get(a).Hit, true)
			want(r, "loads", r.loads.Load(), 1)
			want(r, "stats", r.Stats(), Stats{Options: Options{TTL: ttl, MaxEntries: 2}, Entries: 1, Hits: 1, Misses: 1})
		},
		"life counts from the answer and use does not extend it": func(r *rig) {
			want(r, "ttl", r.get(a).TTL, ttl)
			time.Sleep(ttl - 1)
			want(r, "ttl", r.get(a).TTL, 1)
			time.Sleep(time.Nanosecond)
			want(r, "hit", r.get(a).Hit, false)
		},
		"every part of the id counts": func(r *rig) {
			for _, other := range []ID{
				{Provider: "q", Key: "k", Wrapped: a.Wrapped},
				{Provider: "p", Key: "l", Wrapped: a.Wrapped},
				{Provider: "p", Key: "k", Wrapped: a.Wrapped, AAD: []byte("x")},
				{Provider: "p", Key: "k", AAD: a.Wrapped},
				{Provider: "pk", Wrapped: a.Wrapped},
				id("b"),
			} {
				r.get(a)
				want(r, "hit", r.get(other).Hit, false)
			}
		},
		"concurrent misses share one load and each gets a copy": func(r *rig) {
			var callers sync.WaitGroup
			for range 1000 {
				callers.Go(func() { r.get(a).Key.Wipe() })
			}
			callers.Wait()
			r.get(a).Key.Wipe()
			r.get(a)
			want(r, "loads", r.loads.Load(), 1)
		},
		"load outlives a caller who gives up": func(r *rig) {
			ctx, cancel := context.WithTimeout(r.Context(), latency/2)
			defer cancel()
			_, err := r.Get(ctx, a, r.load)
			want(r, "error", err, context.DeadlineExceeded)
			r.get(a)
			want(r, "loads", r.loads.Load(), 1)
		},
		"failure is not kept": func(r *rig) {
			refused := errors.New("refused")
			_, err := r.Get(r.Context(), a, func(context.Context) (Value, error) { return Value{}, refused })
			want(r, "error", err, refused)
			want(r, "hit", r.get(a).Hit, false)
		},
		"least recently used goes first": func(r *rig) {
			for _, name := range []string{"a", "b", "a", "c"} {
				r.get(id(name))
			}
			want(r, "hit on a", r.get(a).Hit, true)
			want(r, "hit on b", r.get(id("b")).Hit, false)
		},
	})
}

func TestTTLZero(t *testing.T) {
	run(t, 0, map[string]func(*rig){
		"keeps nothing": func(r *rig) {
			want(r, "ttl of a fill", r.fill(id("a"), value(), func() {}), 0)
			want(r, "ttl of a load", r.get(id("a")).TTL, 0)
			want(r, "entries", r.Stats().Entries, 0)
		},
	})
}

func TestFill(t *testing.T) {
	a := id("a")
	run(t, ttl, map[string]func(*rig){
		"spares the load": func(r *rig) {
			want(r, "ttl", r.fill(a, value(), func() {}), ttl)
			want(r, "hit", r.get(a).Hit, true)
		},
		"MaxTTL shortens a life and never extends it": func(r *rig) {
			want(r, "ttl", r.fill(a, Value{MaxTTL: new(time.Second)}, func() {}), time.Second)
			want(r, "ttl", r.fill(a, Value{MaxTTL: new(time.Hour)}, func() {}), ttl)
		},
		"replacement outlives the entry that it replaced": func(r *rig) {
			r.get(a)
			time.Sleep(ttl / 2)
			r.fill(a, value(), func() {})
			time.Sleep(ttl - 1)
			want(r, "hit", r.get(a).Hit, true)
		},
		"keeps nothing across a purge": func(r *rig) {
			want(r, "ttl", r.fill(a, value(), func() { r.Purge() }), 0)
			want(r, "entries", r.Stats().Entries, 0)
		},
	})
}

func TestDropDuringALoad(t *testing.T) {
	a := id("a")
	cases := map[string]func(*rig){}
	for name, drop := range map[string]func(*rig){"purge": func(r *rig) { r.Purge() }, "forget": func(r *rig) { r.Forget(a) }} {
		cases[name+" answers the waiter and keeps nothing"] = func(r *rig) {
			time.AfterFunc(latency/2, func() { drop(r) })
			want(r, "ttl", r.get(a).TTL, 0)
			want(r, "entries", r.Stats().Entries, 0)
		}
		cases[name+" gives later callers a load of their own"] = func(r *rig) {
			go r.get(a)
			time.Sleep(latency / 2)
			drop(r)
			want(r, "ttl", r.get(a).TTL, ttl)
			want(r, "loads", r.loads.Load(), 2)
		}
	}
	run(t, ttl, cases)
}

func TestKeyIsWiped(t *testing.T) {
	a := id("a")
	on := func(event func(*rig)) func(*rig) {
		return func(r *rig) {
			callers := r.get(a).Key
			held := r.held(a)
			event(r)
			r.wantWiped(held)
			want(r, "the caller's copy", string(callers.Reveal()), "key")
		}
	}
	run(t, ttl, map[string]func(*rig){
		"on expiry, with no request": on(func(*rig) { time.Sleep(ttl) }),
		"on eviction":                on(func(r *rig) { r.get(id("b")); r.get(id("c")) }),
		"on replacement":             on(func(r *rig) { r.fill(a, value(), func() {}) }),
		"on forget":                  on(func(r *rig) { r.Forget(a) }),
		"on purge":                   on(func(r *rig) { want(r, "purged", r.Purge(), 1) }),
		"as a fill gave it": func(r *rig) {
			v := value()
			r.fill(a, v, func() {})
			r.wantWiped(v.Key.Reveal())
		},
		"as a load gave it, whether or not the caller waited": func(r *rig) {
			for _, patience := range []time.Duration{latency / 2, 2 * latency} {
				v := value()
				ctx, cancel := context.WithTimeout(r.Context(), patience)
				_, err := r.Get(ctx, id(patience.String()), func(context.Context) (Value, error) { time.Sleep(latency); return v, nil })
				cancel()
				want(r, "answered", err == nil, patience > latency)
				time.Sleep(latency)
				r.wantWiped(v.Key.Reveal())
			}
		},
	})
}
