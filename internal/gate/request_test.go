package gate_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/base/tableview"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

var ann = identity.Caller{Name: "uid:1", User: "ann", Source: "job", RequestID: "r"}

// An auditedGate lets ann do anything with the keys "a" and "ab".
type auditedGate struct {
	*gate.Gate
	log *audit.Log
	out bytes.Buffer
}

func newAuditedGate(t *testing.T) *auditedGate {
	g := &auditedGate{}
	g.log = audit.New(&g.out, audit.Refuse, slog.New(slog.DiscardHandler))
	g.Gate = newGate(t, gate.Options{Policy: newPolicy(t, "allow ann * a*; allow uid:1 admin"), Audit: g.log})
	return g
}

func (g *auditedGate) generate(t *testing.T) (key keys.Key) {
	access := gate.Access{Action: policy.Generate, KeyID: "a"}
	testutil.Must(t, g.Do(t.Context(), ann, access, func(ctx context.Context, r *gate.Request) (err error) {
		key, err = r.Generate(ctx, nil, keys.Direct, 0)
		if !strings.Contains(g.out.String(), audit.Fingerprint(key.Wrapped)) {
			t.Error("the key has come before its line")
		}
		return err
	}))
	g.out.Reset()
	return key
}

// wantLines checks the log from each line's action on.
func (g *auditedGate) wantLines(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for line := range strings.Lines(g.out.String()) {
		_, rest, _ := strings.Cut(line, `"request_id":"r","caller":"uid:1","user":"ann","source":"job",`)
		got = append(got, strings.TrimSuffix(rest, "}\n"))
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("got:\n%swant:\n%s", &g.out, strings.Join(want, "\n"))
	}
}

func TestEveryRequestEndsWithItsLine(t *testing.T) {
	fails := func(context.Context, *gate.Request) error { return fault.KeyDisabled.Errorf("details") }
	failsLater := func(ctx context.Context, r *gate.Request) error { return errors.Join(r.Record(), fails(ctx, r)) }
	// The fingerprints are the start of SHA-256's well-known values for these.
	abc, a := []byte("abc"), []byte("a")
	for name, c := range map[string]struct {
		access gate.Access
		work   gate.Work
		ok     bool
		want   []string
	}{
		"admin has its operation": {
			gate.Access{Action: policy.Admin, Keyless: true, Operation: "purge"}, nil, true,
			[]string{`"action":"admin","operation":"purge","outcome":"OK","cached":false`},
		},
		"denial is recorded": {
			gate.Access{Action: policy.Unwrap, KeyID: "b", Wrapped: abc}, nil, false,
			[]string{
				`"action":"unwrap","key_id":"b","fingerprint":"ba7816bf8f01cfea",` +
					`"outcome":"DENIED","why":"no rule allows it","cached":false`,
			},
		},
		"failure has its reason and not its text": {
			gate.Access{Action: policy.Wrap, KeyID: "a"}, fails, false,
			[]string{`"action":"wrap","key_id":"a","outcome":"KEY_DISABLED","cached":false`},
		},
		"failure after the first line gets a second": {
			gate.Access{Action: policy.Encrypt, Keyless: true}, failsLater, false,
			[]string{
				`"action":"encrypt","outcome":"OK","cached":false`,
				`"action":"encrypt","outcome":"KEY_DISABLED","cached":false`,
			},
		},
		"refused batch has each fingerprint": {
			gate.Access{Action: policy.Unwrap,
				Batch: []gate.Item{{KeyID: "b", Wrapped: abc}, {KeyID: "b", Wrapped: a}}},
			nil, true,
			[]string{`"action":"unwrap","key_id":"b","fingerprints":["ba7816bf8f01cfea","ca978112ca1bbdca"],` +
				`"count":2,"outcome":"DENIED","why":"no rule allows it","cached":false`},
		},
		"overlong key id is clipped": {
			gate.Access{Action: policy.Wrap, KeyID: strings.Repeat("a", 5000)}, nil, false,
			[]string{`"action":"wrap","key_id":"` + strings.Repeat("a", 2048) +
				`","outcome":"INVALID_REQUEST","cached":false`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newAuditedGate(t)
			if err := g.Do(t.Context(), ann, c.access, c.work); (err == nil) != c.ok {
				t.Errorf("got %v", err)
			}
			g.wantLines(t, c.want...)
			testutil.Must(t, g.log.Close())
			if err := g.Do(t.Context(), ann, c.access, c.work); !errors.Is(err, fault.GateUnavailable) {
				t.Errorf("without a working log: got %v", err)
			}
		})
	}
}

func TestARewrapsLineHasBothKeys(t *testing.T) {
	g := newAuditedGate(t)
	old := g.generate(t)
	var moved keys.Key
	access := gate.Access{Action: policy.Rewrap, KeyID: "a", NewKeyID: "ab", Wrapped: old.Wrapped}
	testutil.Must(t, g.Do(t.Context(), ann, access, func(ctx context.Context, r *gate.Request) (err error) {
		moved, err = r.Rewrap(ctx, nil, "")
		return err
	}))
	g.wantLines(t, `"action":"rewrap","key_id":"a","new_key_id":"ab","fingerprint":"`+audit.Fingerprint(old.Wrapped)+
		`","new_fingerprint":"`+audit.Fingerprint(moved.Wrapped)+`","outcome":"OK","cached":false`)
}

func TestARequestReachesOnlyWhatWasAuthorized(t *testing.T) {
	g := newAuditedGate(t)
	wrapped := g.generate(t).Wrapped
	unwrap := gate.Access{Action: policy.Unwrap, KeyID: "a", Wrapped: wrapped}
	scan := gate.Access{Action: policy.Scan, Keyless: true, AnyKey: true}
	wantNoKey := func(what string) func(keys.Key, error) {
		return func(key keys.Key, err error) {
			t.Helper()
			if err == nil || key.Plaintext.Len() > 0 {
				t.Errorf("%s gives %d bytes and %v", what, key.Plaintext.Len(), err)
			}
		}
	}
	within := func(access gate.Access, work func(*gate.Request)) {
		_ = g.Do(t.Context(), ann, access, func(_ context.Context, r *gate.Request) error {
			work(r)
			return nil
		})
	}
	ctx := t.Context()

	within(gate.Access{Action: policy.Wrap, KeyID: "a", Wrapped: wrapped}, func(r *gate.Request) {
		wantNoKey("another action")(r.Unwrap(ctx, nil))
	})
	within(gate.Access{Action: policy.Decrypt, KeyID: "a", Keyless: true, Wrapped: wrapped}, func(r *gate.Request) {
		wantNoKey("a keyless request")(r.Unwrap(ctx, nil))
	})
	within(gate.Access{Action: policy.Unwrap, KeyID: "a", AnyUse: true, Wrapped: wrapped}, func(r *gate.Request) {
		wantNoKey("a request for any use")(r.Unwrap(ctx, nil))
	})
	batch := unwrap
	batch.Batch = []gate.Item{{KeyID: "ab"}, {KeyID: "a"}}
	batch.Action = policy.Generate
	within(batch, func(r *gate.Request) { wantNoKey("a batch of another action")(r.Generate(ctx, nil, "", 0)) })
	var ended *gate.Request
	within(unwrap, func(r *gate.Request) { ended = r })
	wantNoKey("a request that has ended")(ended.Unwrap(ctx, nil))
	wantNoKey("a request that the gate did not make")(new(gate.Request).Unwrap(ctx, nil))

	open := func(r *gate.Request, keyID string) (keys.Key, error) {
		answer, err := r.OpenTable(ctx, tableview.Question{Table: "a.b", KeyID: keyID, Wrapped: [][]byte{wrapped}})
		if len(answer.Keys) > 0 {
			return keys.Key{Plaintext: answer.Keys[0]}, err
		}
		return keys.Key{}, err
	}
	within(unwrap, func(r *gate.Request) { wantNoKey("a table for an unwrap")(open(r, "a")) })
	within(scan, func(r *gate.Request) {
		wantNoKey("a scan that was denied")(open(r, "b"))
		ended = r
	})
	wantNoKey("a scan that has ended")(open(ended, "a"))

	testutil.Must(t, g.log.Close())
	within(unwrap, func(r *gate.Request) { wantNoKey("a request without its line")(r.Unwrap(ctx, nil)) })
}
