package keys

import (
	"context"
	"slices"
	"time"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/glob"
	"github.com/keyberg/keyberg/internal/base/identity"
)

// A hub's answer about a name is kept for a moment, since an engine asks at each step of a write.
const (
	hubAnswerLifetime = 10 * time.Second
	maxHubAnswers     = 1024
)

// TableKeys are the master keys that protect a table's name.
type TableKeys struct {
	// Protected may be set with no key ids, if the caller may use none.
	Protected        bool
	KeyIDs, Patterns []string
}

// Add appends a key id or a pattern, unless it is there already.
func (t *TableKeys) Add(keyIDs glob.Pattern) {
	t.Protected = true
	list := &t.Patterns
	if keyIDs.IsLiteral() {
		list = &t.KeyIDs
	}
	if !slices.Contains(*list, keyIDs.String()) {
		*list = append(*list, keyIDs.String())
	}
}

type tableQuestion struct {
	hub   TableHub
	who   lister
	table string
}

type hubAnswer struct {
	TableKeys
	asked time.Time
}

// AddHubsTableKeys adds what the hubs say of a name, in this daemon's key ids.
func (r *Router) AddHubsTableKeys(ctx context.Context, caller identity.Caller, table string, found *TableKeys) error {
	var unrouted []string
	for _, hub := range r.hubs {
		answer, err := r.askHub(ctx, hub, caller, table)
		if err != nil {
			return err
		}
		found.Protected = found.Protected || answer.Protected
		for _, name := range answer.KeyIDs {
			own := r.leadingTo(hub, name)
			if len(own) == 0 {
				unrouted = append(unrouted, name)
			}
			for _, keyIDs := range own {
				found.Add(keyIDs)
			}
		}
		for _, text := range answer.Patterns {
			pattern := glob.Compile(text)
			found.Add(pattern)
			for _, route := range r.routes {
				if route.Backend == hub && route.Key != "" && pattern.Match(route.Key) {
					found.Add(route.Match)
				}
			}
		}
	}
	if len(unrouted) > 0 && len(found.KeyIDs)+len(found.Patterns) == 0 {
		return fault.KeyNotFound.Errorf(`table %s belongs under the hub's key %s, and no route leads there; `+
			`add one under "keys" in this daemon's config`, fault.Quote(table), fault.Quote(unrouted[0]))
	}
	return nil
}

func (r *Router) askHub(ctx context.Context, hub TableHub, caller identity.Caller, table string) (TableKeys, error) {
	question := tableQuestion{hub, lister{caller.Name, caller.User, caller.Capability}, table}
	if last, ok := r.hubAnswers.Get(question); ok && time.Since(last.asked) < hubAnswerLifetime {
		return last.TableKeys, nil
	}
	asked := time.Now()
	answer, err := hub.FindTableKeys(ctx, caller, table)
	if err == nil {
		r.hubAnswers.Add(question, hubAnswer{answer, asked})
	}
	return answer, err
}

// leadingTo returns the key ids that wrap under one of a backend's keys, with its own name first.
func (r *Router) leadingTo(backend Backend, name string) (keyIDs []glob.Pattern) {
	if route := r.find(name); route != nil && route.Backend == backend && route.Key == "" {
		keyIDs = append(keyIDs, glob.Literal(name))
	}
	for _, i := range r.renaming[masterKey{backend, name}] {
		if route := &r.routes[i]; route.Backend == backend && route.Key == name {
			keyIDs = append(keyIDs, route.Match)
		}
	}
	return keyIDs
}
