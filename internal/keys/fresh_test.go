package keys_test

import (
	"context"
	"testing"
	"time"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/internal/keys/quota"
	"github.com/keyberg/keyberg/providers"
)

func fresh(req keys.Request) keys.Request {
	req.Fresh = true
	return req
}

// spent is a tenant that has used up its KMS calls.
type spent struct{}

func (spent) ProviderCall(context.Context) error { return fault.ErrQuotaSpent }
func (spent) CacheShare() *cache.Share           { return nil }

func TestFresh(t *testing.T) {
	for _, req := range []keys.Request{direct, enveloped} {
		t.Run(string(req.Mode), func(t *testing.T) {
			run(t, map[string]func(*rig){
				"asks the KMS each time, and leaves the key cached": func(r *rig) {
					key := r.generate(req)
					r.restart(ttl)
					r.opens(fresh(req), key.Wrapped, key)
					want(r, "cached", r.opens(fresh(req), key.Wrapped, key).Cached, false)
					want(r, "cached for others", r.opens(req, key.Wrapped, key).Cached, true)
					want(r, "calls", r.kms.calls, 2)
				},
				"a spent quota fails it, and evicts nothing": func(r *rig) {
					key := r.generate(req)
					r.opens(req, key.Wrapped, key)
					r.fails(fault.QueueFull)(r.Unwrap(quota.With(r.Context(), spent{}), fresh(req), key.Wrapped))
					want(r, "cached", r.opens(req, key.Wrapped, key).Cached, true)
				},
				"a refusal evicts": func(r *rig) {
					key := r.generate(req)
					r.opens(req, key.Wrapped, key)
					r.kms.set("unwrap", providers.ErrVersionDisabled)
					r.fails(fault.KeyDisabled)(r.Unwrap(r.Context(), fresh(req), key.Wrapped))
					r.fails(fault.KeyDisabled)(r.Unwrap(r.Context(), req, key.Wrapped))
				},
				"a remembered failure does not answer": func(r *rig) {
					key := r.generate(req)
					r.kms.set("unwrap", providers.ErrVersionDisabled)
					r.fails(fault.KeyDisabled)(r.Unwrap(r.Context(), fresh(req), key.Wrapped))
					r.kms.set("unwrap", nil)
					r.opens(fresh(req), key.Wrapped, key)
				},
				"an outage fails it alone": func(r *rig) {
					r.must(r.cache.Configure(cache.Options{TTL: ttl, MaxEntries: 10, StaleFor: time.Hour}))
					key := r.generate(req)
					r.opens(req, key.Wrapped, key)
					r.kms.set("unwrap", providers.ErrUnavailable)
					r.fails(fault.ProviderUnavailable)(r.Unwrap(r.Context(), fresh(req), key.Wrapped))
					r.opens(req, key.Wrapped, key)
				},
				"does not join a load that began before": func(r *rig) {
					key := r.generate(req)
					r.restart(ttl)
					r.kms.latency = time.Second
					go r.opens(req, key.Wrapped, key)
					time.Sleep(time.Second / 2)
					r.opens(fresh(req), key.Wrapped, key)
					want(r, "calls", r.kms.calls, 2)
				},
				"asks a previous provider too": func(r *rig) {
					key, moved := r.generate(under("old", req)), under("moved", req)
					r.opens(moved, key.Wrapped, key)
					r.old.set("unwrap", providers.ErrKeyDisabled)
					r.fails(fault.KeyDisabled)(r.Unwrap(r.Context(), fresh(moved), key.Wrapped))
				},
			})
		})
	}
}
