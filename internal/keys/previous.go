package keys

import (
	"context"
	"errors"
	"fmt"

	"github.com/keyberg/keyberg/internal/base/fault"
)

// unwrapAnywhere opens a wrapped key at whichever of the route's present and previous targets can.
func (r *Route) unwrapAnywhere(ctx context.Context, req Request, wrapped []byte) (Key, error) {
	// The cache first, or each use of an old key would ask the new KMS in vain.
	cached := req
	cached.cachedOnly = true
	for _, t := range r.targets() {
		if key, err := t.Backend.Unwrap(ctx, t.restate(cached), wrapped); err == nil {
			return key, nil
		}
	}

	if req.cachedOnly {
		return Key{}, ErrNotCached
	}
	key, failure := r.Backend.Unwrap(ctx, r.restate(req), wrapped)
	if !mayBeElsewhere(failure) {
		return key, failure
	}
	for _, t := range r.Previous {
		key, err := t.Backend.Unwrap(ctx, t.restate(req), wrapped)
		if !mayBeElsewhere(err) {
			return key, err
		}
		if weight(err) > weight(failure) {
			failure = fmt.Errorf("previous provider %q: %w", t.Provider, err)
		}
	}
	return Key{}, failure
}

// mayBeElsewhere reports whether another target may open what one did not. A
// hub's decision about the caller is final.
func mayBeElsewhere(err error) bool { return err != nil && weight(err) > 0 }

// weight ranks the failures of a route's targets. A wrapped key is called bad
// only if every target that might have opened it has had a look.
func weight(err error) int {
	if errors.Is(err, ErrOldHub) {
		return 3
	}
	switch fault.ReasonOf(err) {
	case fault.BadCiphertext, fault.KeyNotFound, fault.InvalidRequest:
		return 1
	case fault.KeyDisabled, fault.ProviderDenied:
		return 2
	case fault.ProviderUnavailable:
		return 3
	}
	return 0
}
