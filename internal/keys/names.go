package keys

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/keyberg/keyberg/internal/glob"
)

// Spellings returns every name of the master keys behind keyID, present and
// previous: that id, the backends' own names for them, and the routes that
// rename them.
func (r *Router) Spellings(ctx context.Context, keyID string) ([]glob.Pattern, error) {
	spellings := []glob.Pattern{glob.Literal(keyID)}
	route := r.find(keyID)
	if route == nil {
		return spellings, nil
	}
	for _, t := range route.targets() {
		name := cmp.Or(t.Key, keyID)
		aliases, err := t.Backend.Aliases(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("provider %q: %w", t.Provider, err)
		}
		names := append([]string{name}, aliases...)
		for _, name := range names {
			spellings = append(spellings, glob.Literal(name))
		}
		renames := func(other Target) bool { return other.Backend == t.Backend && slices.Contains(names, other.Key) }
		for _, other := range r.routes {
			if renames(other.Target) || slices.ContainsFunc(other.Previous, renames) {
				spellings = append(spellings, other.Match)
			}
		}
	}
	return spellings, nil
}

// List returns the key ids that lead to a master key, sorted. It fails rather
// than leave out a provider that does not answer.
func (r *Router) List(ctx context.Context, origin Origin) ([]Info, error) {
	var infos []Info
	listed := map[Backend][]Info{}
	for i := range r.routes {
		route := &r.routes[i]
		candidates, err := route.candidates(ctx, origin, listed)
		if err != nil {
			return nil, fmt.Errorf("provider %q: %w", route.Provider, err)
		}
		for _, c := range candidates {
			if r.find(c.KeyID) == route {
				infos = append(infos, Info{KeyID: c.KeyID, Provider: route.Provider, Mode: cmp.Or(route.Mode, c.Mode, Direct)})
			}
		}
	}
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.KeyID, b.KeyID) })
	return slices.Compact(infos), nil
}

// candidates returns the keys that the route might serve. It asks each backend
// once, and keeps the answer in listed.
func (r *Route) candidates(ctx context.Context, origin Origin, listed map[Backend][]Info) (infos []Info, err error) {
	switch {
	case r.Key != "" && r.Match.IsLiteral():
		return []Info{{KeyID: r.Match.String()}}, nil
	case r.Key != "":
		return nil, nil
	}
	infos, ok := listed[r.Backend]
	if !ok {
		infos, err = r.Backend.List(ctx, origin)
		listed[r.Backend] = infos
	}
	return infos, err
}
