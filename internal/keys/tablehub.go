package keys

import (
	"cmp"
	"context"

	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/base/tableview"
)

// A TableHub is a backend that decides on tables itself. It caches no answer about a table.
type TableHub interface {
	Backend
	FindTableKeys(ctx context.Context, caller identity.Caller, table string) (TableKeys, error)
	OpenTable(ctx context.Context, caller identity.Caller, q tableview.Question) (tableview.Answer, error)
	ListTables(ctx context.Context, caller identity.Caller, l tableview.Listing) (tableview.Listed, error)
}

// HubOf returns the hub that a key id leads to, with its name for the key, or else nil.
func (r *Router) HubOf(keyID string) (_ TableHub, name string) {
	route := r.find(keyID)
	if route == nil {
		return nil, ""
	}
	hub, _ := route.Backend.(TableHub)
	return hub, cmp.Or(route.Key, keyID)
}

// Hubs returns those of all routes, in their order. The caller must not change the list.
func (r *Router) Hubs() []TableHub { return r.hubs }
