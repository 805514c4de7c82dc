package cache

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Share bounds the entries that one tenant's loads and fills may hold. Past it
// they evict the tenant's own, and so never another's. It must not be changed.
type Share struct {
	// Name tells tenants apart.
	Name string
	// Percent is of MaxEntries. A tenant always gets one entry.
	Percent float64
	// Within, if set, is a larger tenant, whose share counts these entries too.
	Within *Share
}

// tenants has the entries of each share by its name, in the order of their use.
type tenants map[string]*simplelru.LRU[digest, struct{}]

// makeRoom evicts what keeps one more entry from fitting share.
func (c *Cache) makeRoom(share *Share) {
	for ; share != nil; share = share.Within {
		most := max(1, int(share.Percent/100*float64(c.stats.MaxEntries)))
		for held := c.tenants[share.Name]; held != nil && held.Len() >= most; {
			oldest, _, _ := held.GetOldest()
			c.entries.Remove(oldest)
		}
	}
}

// use counts e as the most recent entry of its shares.
func (t tenants) use(e *entry) {
	for share := e.share; share != nil; share = share.Within {
		if t[share.Name] == nil {
			t[share.Name], _ = simplelru.NewLRU[digest, struct{}](math.MaxInt, nil) // it fails only for no room
		}
		t[share.Name].Add(e.id, struct{}{})
	}
}

func (t tenants) remove(e *entry) {
	for share := e.share; share != nil; share = share.Within {
		if held := t[share.Name]; held != nil && held.Remove(e.id) && held.Len() == 0 {
			delete(t, share.Name)
		}
	}
}
