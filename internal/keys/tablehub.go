package keys

import (
	"cmp"
	"context"
	"slices"

	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/base/tableview"
)

// A TableHub is a backend that decides on tables itself. It caches no answer.
type TableHub interface {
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

// Hubs returns those of all routes, in their order.
func (r *Router) Hubs() (hubs []TableHub) {
	for i := range r.routes {
		if hub, ok := r.routes[i].Backend.(TableHub); ok && !slices.Contains(hubs, hub) {
			hubs = append(hubs, hub)
		}
	}
	return hubs
}
