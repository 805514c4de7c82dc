package keys_test

import (
	"fmt"
	"testing"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/glob"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/providers"
)

// cachedAfterPurge fills the cache under every master key, and returns the key ids that a purge leaves in it.
func (r *rig) cachedAfterPurge(keyID string) (cached []string, purged keys.Purged) {
	keyIDs := []string{"a", "alias", "b", "old", "older"}
	made := map[string]keys.Key{}
	for _, id := range keyIDs {
		made[id] = r.generate(under(id, direct))
	}
	purged, err := r.PurgeKey(r.Context(), keyID)
	r.must(err)
	for _, id := range keyIDs {
		if _, hit := r.Cached(r.Context(), under(id, direct), made[id].Wrapped); hit {
			cached = append(cached, id)
		}
	}
	return cached, purged
}

func TestPurgeKey(t *testing.T) {
	leaves := func(r *rig, keyID, wantCached, wantPurged string) {
		r.Helper()
		cached, purged := r.cachedAfterPurge(keyID)
		want(r, "cached", fmt.Sprint(cached), wantCached)
		want(r, "purged", fmt.Sprint(purged), wantPurged)
	}
	run(t, map[string]func(*rig){
		"covers a route that renames the key": func(r *rig) { leaves(r, "alias", "[b old older]", "{2 []}") },
		"covers previous keys":                func(r *rig) { leaves(r, "moved", "[b]", "{4 []}") },
		"covers the KMS's other names": func(r *rig) {
			r.kms.names = map[string][]string{"b": {"a", "b"}}
			leaves(r, "b", "[old older]", "{3 []}")
		},
		"covers a name that the key has just lost, and forgets it": func(r *rig) {
			r.kms.names = map[string][]string{"b": {"a", "b"}}
			r.spellings("b")
			r.kms.names = nil
			leaves(r, "b", "[old older]", "{3 []}")
			want(r, "names", r.spellings("b"), "[b]")
		},
		"wipes a whole provider that does not tell the names": func(r *rig) {
			r.kms.set("names", providers.ErrDenied)
			leaves(r, "b", "[old older]", "{3 [local]}")
		},
		"starts a new branch key for that key alone": func(r *rig) {
			other := under("b", enveloped)
			ours, theirs := r.branch(), r.branchOf(r.generate(other))
			_, err := r.PurgeKey(r.Context(), "alias")
			r.must(err)
			want(r, "kept ours", r.branch() == ours, false)
			want(r, "kept theirs", r.branchOf(r.generate(other)) == theirs, true)
		},
		"refuses an id without a route": func(r *rig) {
			_, err := r.PurgeKey(r.Context(), "typo")
			r.fails(fault.KeyNotFound)(keys.Key{}, err)
		},
	})
}

func TestPurgeReachesABackendThatOnlyPreviousNames(t *testing.T) {
	run(t, map[string]func(*rig){"aliases": func(r *rig) {
		_, present := r.backend("local", r.path)
		old, previous := r.backend("old", r.oldPath)
		r.Router = keys.NewRouter([]keys.Route{
			{Match: glob.Compile("a"), Target: present(""), Previous: []keys.Target{previous("")}},
		})
		old.names = map[string][]string{"a": {"gone"}}
		want(r, "names", r.spellings("a"), "[a gone]")
		old.names = nil
		r.purge()
		want(r, "names", r.spellings("a"), "[a]")
	}})
}
