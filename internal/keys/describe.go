package keys

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/limits"
	"github.com/keyberg/keyberg/internal/format/envelope"
	"github.com/keyberg/keyberg/internal/keys/breaker"
	"github.com/keyberg/keyberg/providers"
)

// A Description names one version of a master key.
type Description struct {
	// Provider is the config's name for it, and after a slash a hub's name for its own.
	Provider string
	// MasterKey is the provider's name for the key.
	MasterKey string
	// Previous says that a route, here or at a hub, has the master key only for unwrapping.
	Previous bool
	// Version counts from 1, and is 0 if the KMS does not tell.
	Version int
}

// Describe tells which of a route's targets opens a wrapped key or, if that is empty, wraps now.
//
// Users destroy master keys on its word. So it goes past every cache, where a key may still
// lie under an alias that has moved since. It evicts nothing either, since it is also asked
// about wrapped keys that belong to other master keys.
func (r *Router) Describe(ctx context.Context, req Request, wrapped []byte) (Description, error) {
	route, err := r.route(req)
	if err != nil {
		return Description{}, err
	}
	if len(wrapped) == 0 {
		return route.locate(ctx, req, nil)
	}
	if err := limits.CheckWrappedKey(wrapped); err != nil {
		return Description{}, err
	}
	d, failure := route.locate(ctx, req, wrapped)
	if !mayBeElsewhere(failure) {
		return d, failure
	}
	for _, t := range route.Previous {
		d, err := t.locate(ctx, req, wrapped)
		if !mayBeElsewhere(err) {
			d.Previous = true
			return d, err
		}
		if doubt(err) > doubt(failure) {
			failure = fmt.Errorf("previous provider %q: %w", t.Provider, err)
		}
	}
	return Description{}, failure
}

// doubt is [weight], but lets no answer about one version hide a target that had no look at all.
func doubt(err error) int {
	switch {
	case weight(err) == 1:
		return 0
	case errors.Is(err, fault.ErrVersionDisabled), errors.Is(err, fault.ErrVersionUnknown):
		return 1
	}
	return weight(err)
}

func (t Target) locate(ctx context.Context, req Request, wrapped []byte) (Description, error) {
	d, err := t.Backend.Describe(ctx, t.restate(req), wrapped)
	d.Provider = path.Join(t.Provider, d.Provider)
	return d, err
}

// Describe implements [Backend].
func (k *KMS) Describe(ctx context.Context, req Request, wrapped []byte) (Description, error) {
	switch {
	case len(wrapped) == 0:
		probe, err := k.askWrap(ctx, req, random(envelope.BranchKeySize))
		if err != nil {
			return Description{}, err
		}
		wrapped = probe.Ciphertext
	case envelope.Is(wrapped):
		e, err := envelope.Parse(wrapped)
		if err != nil {
			return Description{}, err
		}
		req = forBranch(req)
		wrapped = e.WrappedBranch
	}
	version, err := k.askVersion(ctx, req, wrapped)
	return Description{MasterKey: req.KeyID, Version: version}, err
}

func (k *KMS) askVersion(ctx context.Context, req Request, wrapped []byte) (int, error) {
	return breaker.Call(ctx, k.Guard.For(req.KeyID), func(ctx context.Context) (int, error) {
		if versioned, ok := k.Provider.(providers.Versioned); ok {
			return versioned.VersionOf(ctx, req.KeyID, wrapped, req.AAD)
		}
		plaintext, err := k.Provider.Unwrap(ctx, req.KeyID, wrapped, req.AAD)
		clear(plaintext)
		return 0, err
	})
}
