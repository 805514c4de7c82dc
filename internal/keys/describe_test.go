package keys_test

import (
	"testing"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/providers"
)

func (r *rig) describe(req keys.Request, key keys.Key) keys.Description {
	r.Helper()
	d, err := r.Describe(r.Context(), req, key.Wrapped)
	r.must(err)
	return d
}

func TestDescribe(t *testing.T) {
	for _, req := range []keys.Request{direct, enveloped} {
		moved := under("moved", req)
		refuses := func(r *rig, req keys.Request, key keys.Key, reason error) {
			r.Helper()
			_, err := r.Describe(r.Context(), req, key.Wrapped)
			r.fails(reason)(keys.Key{}, err)
		}
		t.Run(string(req.Mode), func(t *testing.T) {
			run(t, map[string]func(*rig){
				"tells the version and the newest": func(r *rig) {
					r.local = true
					r.restart(ttl)
					key := r.generate(req)
					r.rotate()
					first := keys.Description{Provider: "local", MasterKey: "a", Version: 1}
					want(r, "old", r.describe(moved, key), first)
					want(r, "new", r.describe(moved, r.generate(req)).Version, 2)
					want(r, "newest", r.describe(moved, keys.Key{}).Version, 2)
				},
				"tells a previous key, and caches nothing": func(r *rig) {
					key := r.generate(under("older", req))
					r.restart(ttl)
					older := keys.Description{Provider: "old", MasterKey: "b", Previous: true}
					want(r, "old", r.describe(moved, key), older)
					want(r, "entries", r.cache.Stats().Entries, 0)
				},
				"is not answered by the cache, and evicts nothing": func(r *rig) {
					key := r.generate(req)
					r.opens(req, key.Wrapped, key)
					r.kms.set("unwrap", providers.ErrDenied)
					refuses(r, req, key, fault.ProviderDenied)
					r.opens(req, key.Wrapped, key)
				},
				"refuses another master key's": func(r *rig) {
					refuses(r, moved, r.generate(under("b", req)), fault.BadCiphertext)
				},
				"a retired version hides no previous key that was not asked": func(r *rig) {
					key := r.generate(under("old", req))
					r.kms.set("unwrap", providers.ErrVersionDisabled)
					r.old.set("unwrap", providers.ErrDenied)
					refuses(r, moved, key, fault.ProviderDenied)
				},
			})
		})
	}
}
