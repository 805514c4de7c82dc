package upstream

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/base/wire"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/internal/keys/breaker"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// patience bounds a wait for something that must happen. No test expects to use it up.
const patience = time.Minute

// A server is a replica on loopback. The key that it unwraps is the user's name.
type server struct {
	pb.UnimplementedKeyServiceServer
	grpc         *grpc.Server
	address      string
	calls, conns atomic.Int64
	frozen       atomic.Bool
	// deaf leaves only pings unanswered, as they seem to be on a slow path.
	deaf atomic.Bool
	// hook, if set, runs first in each key call and can fail it.
	hook atomic.Pointer[func(context.Context) error]
}

func serve(t *testing.T, address string) *server {
	listener, err := net.Listen("tcp", address)
	if err != nil && !strings.HasPrefix(address, "127.0.0.1:") {
		t.Skip("needs a second loopback address: ", err)
	}
	testutil.Must(t, err)
	s := &server{address: listener.Addr().String()}
	s.grpc = grpc.NewServer(grpc.StatsHandler(s), grpc.UnaryInterceptor(s.intercept))
	pb.RegisterKeyServiceServer(s.grpc, s)
	healthpb.RegisterHealthServer(s.grpc, health.NewServer())
	go func() { _ = s.grpc.Serve(listener) }()
	t.Cleanup(s.grpc.Stop)
	return s
}

func (s *server) intercept(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	_, ping := req.(*healthpb.HealthCheckRequest)
	if s.frozen.Load() || ping && s.deaf.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if !ping {
		s.calls.Add(1)
		if hook := s.hook.Load(); hook != nil {
			if err := (*hook)(ctx); err != nil {
				return nil, err
			}
		}
	}
	return next(ctx, req)
}

func (s *server) on(hook func(context.Context) error) { s.hook.Store(&hook) }

func (*server) UnwrapKey(ctx context.Context, _ *pb.UnwrapKeyRequest) (*pb.UnwrapKeyResponse, error) {
	user := strings.Join(metadata.ValueFromIncomingContext(ctx, wire.UserKey), "")
	return &pb.UnwrapKeyResponse{PlaintextKey: []byte(user), Ttl: durationpb.New(time.Hour)}, nil
}

func (*server) GenerateKey(context.Context, *pb.GenerateKeyRequest) (*pb.GenerateKeyResponse, error) {
	return &pb.GenerateKeyResponse{WrappedKey: []byte("blob")}, nil
}

func (*server) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*server) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*server) HandleRPC(context.Context, stats.RPCStats)                         {}

func (s *server) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, begins := event.(*stats.ConnBegin); begins {
		s.conns.Add(1)
	} else {
		s.conns.Add(-1)
	}
}

func report(err error) error {
	info := &errdetails.ErrorInfo{
		Domain:   fault.Domain,
		Reason:   string(fault.ReasonOf(err)),
		Metadata: fault.Metadata(err),
	}
	s, _ := status.New(codes.Unknown, "no").WithDetails(info)
	return s.Err()
}

// dns gives every name the one address that it holds.
type dns struct{ atomic.Value }

func (d *dns) LookupHost(context.Context, string) ([]string, error) {
	if ip, ok := d.Load().(string); ok && ip != "" {
		return []string{ip}, nil
	}
	return nil, errors.New("no such host")
}

// A rig is a sidecar's backend, and two replicas of which it uses the first.
type rig struct {
	*testing.T
	*Hub
	dns         dns
	used, spare *server
}

func run(t *testing.T, cases map[string]func(*rig)) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &rig{T: t, used: serve(t, "127.0.0.1:0"), spare: serve(t, "127.0.0.1:0")}
			replicas, err := NewReplicas([]wire.Address{named(r.used), named(r.spare)}, client.Config{}, 24*time.Hour)
			testutil.Must(t, err)
			r.dns.Store("127.0.0.1")
			replicas.resolver = &r.dns
			c, err := cache.New(cache.Options{TTL: 24 * time.Hour, MaxEntries: 10})
			testutil.Must(t, err)
			g := breaker.New(breaker.Options{Timeout: patience}, slog.New(slog.DiscardHandler))
			r.Hub = &Hub{Name: "hub", Replicas: replicas, Guard: g, Cache: c, Source: "pod"}
			testutil.Must(t, r.generate())
			if r.used.calls.Load() == 0 {
				r.used, r.spare = r.spare, r.used
			}
			r.used.calls.Store(0)
			test(r)
			testutil.Must(t, replicas.Close())
			r.eventually("every connection ends", func() bool { return r.used.conns.Load()+r.spare.conns.Load() == 0 })
		})
	}
}

func TestAnOldHubIsNamed(t *testing.T) {
	run(t, map[string]func(*rig){"for a new field": func(r *rig) {
		r.used.on(func(context.Context) error {
			info := &errdetails.ErrorInfo{Domain: fault.Domain, Reason: string(fault.InvalidRequest)}
			const released = "UnwrapKeyRequest has a field that this daemon does not know; " +
				"leave it out, or upgrade the daemon"
			return testutil.Value(status.New(codes.InvalidArgument, released).WithDetails(info)).Err()
		})
		_, err := r.Unwrap(r.Context(), keys.Request{KeyID: "k", Fresh: true}, []byte("blob"))
		want(r, "too old", errors.Is(err, keys.ErrOldHub), true)
	}, "for a new call": func(r *rig) {
		r.used.on(func(context.Context) error {
			return status.Error(codes.Unimplemented, "unknown method DescribeKey for service keyberg.v1.KeyService")
		})
		_, err := r.Describe(r.Context(), keys.Request{KeyID: "k"}, []byte("blob"))
		want(r, "too old", errors.Is(err, keys.ErrOldHub), true)
		_, err = r.FindTableKeys(r.Context(), identity.Caller{}, "sales.orders")
		want(r, "an unknown call", errors.Is(err, fault.ErrUnknownCall), true)
	}, "but not for a hint": func(r *rig) {
		r.used.on(func(ctx context.Context) error {
			if metadata.ValueFromIncomingContext(ctx, wire.TableKey) == nil {
				return nil
			}
			info := &errdetails.ErrorInfo{Domain: fault.Domain, Reason: string(fault.InvalidRequest)}
			const released = `this daemon does not know the metadata "keyberg-table"; ` +
				"leave it out, or upgrade the daemon"
			return testutil.Value(status.New(codes.InvalidArgument, released).WithDetails(info)).Err()
		})
		request := keys.Request{KeyID: "k", Caller: identity.Caller{User: "ann", Table: "sales.orders"}}
		testutil.Value(r.Unwrap(r.Context(), request, []byte("blob")))
	}})
}

func named(s *server) wire.Address {
	return wire.Address{Network: "tcp", Name: strings.Replace(s.address, "127.0.0.1", "localhost", 1)}
}

func (r *rig) generate() error {
	_, err := r.Generate(r.Context(), keys.Request{KeyID: "k"}, 32)
	return err
}

func (r *rig) unwrap(origin identity.Caller) (keys.Key, error) {
	return r.Unwrap(r.Context(), keys.Request{KeyID: "k", Caller: origin}, []byte("blob"))
}

func (r *rig) burst(reason error) {
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if err := r.generate(); !errors.Is(err, reason) {
				r.Errorf("got %v, want %v", err, reason)
			}
		})
	}
	callers.Wait()
}

// age makes the connection in use due for a move.
func (r *rig) age() {
	r.Replicas.mu.Lock()
	defer r.Replicas.mu.Unlock()
	r.Replicas.current.moveAt = time.Time{}
}

func (r *rig) eventually(what string, happened func() bool) {
	r.Helper()
	for end := time.Now().Add(patience); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			r.Fatal("never happened: " + what)
		}
	}
}

func want[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	run(t, map[string]func(*rig){
		"calls share one connection": func(r *rig) {
			r.burst(nil)
			want(r, "connections", [2]int64{r.used.conns.Load(), r.spare.conns.Load()}, [2]int64{1, 0})
		},
		"lost replica fails no call": func(r *rig) {
			r.used.grpc.Stop()
			r.burst(nil)
			want(r, "calls", r.spare.calls.Load(), 20)
			want(r, "connections", r.spare.conns.Load(), 1)
		},
		"frozen replica fails no call": func(r *rig) {
			r.used.frozen.Store(true)
			r.burst(nil)
			want(r, "calls", r.spare.calls.Load(), 20)
		},
		"frozen replica is left by impatient callers too": func(r *rig) {
			r.used.frozen.Store(true)
			r.eventually("an answer", func() bool {
				ctx, cancel := context.WithTimeout(r.Context(), checkEvery/2)
				defer cancel()
				_, err := r.Generate(ctx, keys.Request{KeyID: "k"}, 32)
				return err == nil
			})
		},
		"replica that waits for its KMS is kept": func(r *rig) {
			r.used.on(func(context.Context) error { time.Sleep(checkEvery * 3 / 2); return nil })
			r.burst(nil)
			want(r, "calls", r.used.calls.Load(), 20)
		},
		"replica that is too slow for its check keeps its calls": func(r *rig) {
			r.used.deaf.Store(true)
			r.spare.on(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
			r.used.on(func(context.Context) error {
				r.eventually("a call at the other", func() bool { return r.spare.calls.Load() > 0 })
				return nil
			})
			testutil.Must(r.T, r.generate())
			want(r, "calls", r.used.calls.Load(), 1)
		},
		"slow replica keeps its call when the others are full": func(r *rig) {
			r.used.deaf.Store(true)
			r.spare.refuse(fault.QueueFull)
			r.used.on(func(context.Context) error {
				if r.used.calls.Load() > 1 {
					return report(fault.QueueFull)
				}
				r.eventually("a second call here", func() bool { return r.used.calls.Load() > 1 })
				time.Sleep(checkEvery / 2)
				return nil
			})
			testutil.Must(r.T, r.generate())
		},
		"moves onto a new address of the name": func(r *rig) {
			r.Replicas.addresses = []wire.Address{named(r.used)}
			r.spare = serve(r.T, strings.Replace(r.used.address, "127.0.0.1", "127.0.0.2", 1))
			r.dns.Store("127.0.0.2")
			r.age()
			r.eventually(
				"a call there",
				func() bool { testutil.Must(r.T, r.generate()); return r.spare.calls.Load() > 0 },
			)
		},
		"does not move onto a replica that is down": func(r *rig) {
			r.Replicas.addresses = []wire.Address{named(r.spare)}
			r.spare.grpc.Stop()
			r.age()
			r.eventually("it is tried", func() bool {
				testutil.Must(r.T, r.generate())
				r.Replicas.mu.Lock()
				defer r.Replicas.mu.Unlock()
				return len(r.Replicas.failed) > 0
			})
			r.burst(nil)
		},
		"name that does not resolve is an outage, until it does": func(r *rig) {
			r.dns.Store("")
			r.used.grpc.Stop()
			want(r, "outage", errors.Is(r.generate(), fault.ProviderUnavailable), true)
			r.dns.Store("127.0.0.1")
			r.burst(nil)
		},
		"close ends the calls under way, and they go nowhere else": func(r *rig) {
			r.used.on(func(ctx context.Context) error {
				if r.used.calls.Load() == 20 {
					_ = r.Replicas.Close()
				}
				<-ctx.Done()
				return ctx.Err()
			})
			r.burst(fault.ProviderUnavailable)
			want(r, "calls", r.spare.calls.Load(), 0)
		},
		"unknown daemon tries one new connection, however slow the answer": func(r *rig) {
			time.Sleep(checkEvery)
			refuse := func(context.Context) error { time.Sleep(checkEvery); return report(fault.Unauthenticated) }
			r.used.on(refuse)
			r.spare.on(refuse)
			want(r, "refusal", errors.Is(r.generate(), fault.ProviderDenied), true)
			want(r, "calls", r.used.calls.Load()+r.spare.calls.Load(), 2)
		},
	})
}

func TestRebalanceMustBePositive(t *testing.T) {
	if _, err := NewReplicas(nil, client.Config{}, -time.Second); err == nil {
		t.Error("got no error")
	}
}

func TestHub(t *testing.T) {
	t.Parallel()
	alice := identity.Caller{Name: "uid:1", User: "alice"}
	relays := func(reported error, kept int) func(*rig) {
		return func(r *rig) {
			_, err := r.unwrap(alice)
			testutil.Must(r.T, err)
			r.used.on(func(context.Context) error { return report(reported) })
			want(r, "same reason", errors.Is(r.generate(), reported), true)
			want(r, "calls", r.used.calls.Load(), 2)
			want(r, "entries", r.Cache.Stats().Entries, kept)
			want(r, "state", r.Guard.Status().State, breaker.Up)
		}
	}
	run(t, map[string]func(*rig){
		"disabled key empties the cache":       relays(fault.KeyDisabled, 0),
		"retired version does not":             relays(fault.ErrVersionDisabled, 1),
		"unknown version does not":             relays(fault.ErrVersionUnknown, 1),
		"denial of one wrapped key does not":   relays(fault.ErrCiphertextDenied, 1),
		"denied user does not":                 relays(fault.Denied, 1),
		"outage behind the hub is not retried": relays(fault.ProviderUnavailable, 1),
		"key is cached for one asker and the hub's ttl": func(r *rig) {
			for _, origin := range []identity.Caller{
				alice, {Name: "uid:1", User: "bob"}, {Name: "uid:2", User: "alice"},
			} {
				for _, cached := range []bool{false, true} {
					key, err := r.unwrap(origin)
					testutil.Must(r.T, err)
					want(r, "user", string(key.Plaintext.Reveal()), origin.User)
					want(r, "cached", key.Cached, cached)
					want(r, "within the hub's ttl", key.TTL <= time.Hour, true)
				}
			}
		},
		"generated key is not cached": func(r *rig) { want(r, "entries", r.Cache.Stats().Entries, 0) },
		"loop ends": func(r *rig) {
			_, err := r.unwrap(identity.Caller{Hops: maxHops})
			want(r, "outage", errors.Is(err, fault.ProviderUnavailable), true)
			want(r, "calls", r.used.calls.Load(), 0)
		},
	})
}
