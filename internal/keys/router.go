package keys

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/internal/glob"
	"github.com/keyberg/keyberg/internal/limits"
)

// A Route sends the key ids that it matches to a KMS.
type Route struct {
	Match glob.Pattern
	KMS   *KMS
	// Key is the KMS's name for the master key. Empty means the key id itself.
	Key string
	// Mode is for requests that name none. Empty means [Direct].
	Mode Mode
}

// A Router serves key requests by the first route that matches.
type Router struct{ routes []Route }

// NewRouter returns a router over routes.
func NewRouter(routes []Route) *Router { return &Router{routes: routes} }

func (r *Router) find(keyID string) *Route {
	for i := range r.routes {
		if r.routes[i].Match.Match(keyID) {
			return &r.routes[i]
		}
	}
	return nil
}

// resolve checks req and restates it in the terms of its route's KMS.
func (r *Router) resolve(req Request) (*KMS, Request, error) {
	if err := cmp.Or(limits.CheckKeyID(req.KeyID), limits.CheckAAD(req.AAD)); err != nil {
		return nil, req, err
	}
	route := r.find(req.KeyID)
	if route == nil {
		return nil, req, fault.KeyNotFound.Errorf("no route matches %s; check the key id, or add it under \"keys\" in the daemon's config",
			fault.Quote(req.KeyID))
	}
	req.KeyID = cmp.Or(route.Key, req.KeyID)
	req.Mode = cmp.Or(req.Mode, route.Mode, Direct)
	return route.KMS, req, nil
}

// Spellings returns every name of the master key behind keyID: that id, the
// KMS's own name for the key, and the routes that rename it.
func (r *Router) Spellings(keyID string) []glob.Pattern {
	spellings := []glob.Pattern{glob.Literal(keyID)}
	route := r.find(keyID)
	if route == nil {
		return spellings
	}
	name := cmp.Or(route.Key, keyID)
	if name != keyID {
		spellings = append(spellings, glob.Literal(name))
	}
	for _, other := range r.routes {
		if other.KMS == route.KMS && other.Key == name {
			spellings = append(spellings, other.Match)
		}
	}
	return spellings
}

// Info describes a master key.
type Info struct {
	KeyID, Provider string
	Mode            Mode
}

// List returns the key ids that lead to a master key, sorted. It fails rather
// than leave out a provider that does not answer.
func (r *Router) List(ctx context.Context) ([]Info, error) {
	var infos []Info
	listed := map[*KMS][]string{}
	for i := range r.routes {
		route := &r.routes[i]
		ids, err := route.candidates(ctx, listed)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			if r.find(id) == route {
				infos = append(infos, Info{KeyID: id, Provider: route.KMS.name, Mode: cmp.Or(route.Mode, Direct)})
			}
		}
	}
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.KeyID, b.KeyID) })
	return slices.Compact(infos), nil
}

// candidates returns the key ids that the route might serve. It asks each KMS
// once, and keeps the answer in listed.
func (r *Route) candidates(ctx context.Context, listed map[*KMS][]string) ([]string, error) {
	switch {
	case r.Key != "" && r.Match.IsLiteral():
		return []string{r.Match.String()}, nil
	case r.Key != "":
		return nil, nil
	}
	names, ok := listed[r.KMS]
	if !ok {
		var err error
		if names, err = r.KMS.provider.List(ctx); err != nil {
			return nil, fmt.Errorf("provider %q: %w", r.KMS.name, err)
		}
		listed[r.KMS] = names
	}
	return names, nil
}

// Purge makes every KMS start new branch keys. Purge the cache after it.
func (r *Router) Purge() {
	for _, route := range r.routes {
		route.KMS.branches.Clear()
	}
}
