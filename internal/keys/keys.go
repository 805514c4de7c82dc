// Package keys wraps, unwraps and generates data keys.
//
// A [Router] checks each request and finds the route of its key id, which leads
// to a [Backend]. The one here is a [KMS], which works through the cache: in
// direct mode by asking its provider, and in envelope mode under a branch key.
// Nothing here knows about policy.
package keys

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/internal/format/envelope"
	"github.com/keyberg/keyberg/internal/keys/quota"
)

// A Backend is where master keys are: a [KMS] or a hub. It gets requests that
// are checked already, and whose key ids are its own names for the keys.
type Backend interface {
	Wrap(ctx context.Context, req Request, plaintext secret.Bytes) (Key, error)
	Generate(ctx context.Context, req Request, length int) (Key, error)
	Unwrap(ctx context.Context, req Request, wrapped []byte) (Key, error)
	// Rewrap wraps under the version of newKeyID that is the newest right now. It
	// returns only a wrapped key that the KMS itself has just opened.
	Rewrap(ctx context.Context, req Request, wrapped []byte, newKeyID string) (Key, error)
	// Describe tells what opens a wrapped key or, if that is empty, what wraps now. It
	// asks the KMS, and neither uses nor changes a cache.
	Describe(ctx context.Context, req Request, wrapped []byte) (Description, error)
	List(ctx context.Context, caller identity.Caller) ([]Info, error)
	// Aliases returns the other names that the backend has for a key. With
	// cachedOnly it fails with [ErrNotCached] rather than wait for a KMS.
	Aliases(ctx context.Context, keyID string, cachedOnly bool) ([]string, error)
	// Purge forgets whatever the backend keeps outside the cache.
	Purge()
	// PurgeKeys forgets all that the backend has under the master keys that match, in the
	// cache too, and returns how many keys were cached.
	PurgeKeys(matches func(name string) bool) int
}

// A Mode is a way to wrap. The zero value leaves the choice to the route, or
// else to a hub's route, and is [Direct] in the end.
type Mode string

// The modes.
const (
	Direct   Mode = "direct"
	Envelope Mode = "envelope"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *Mode) UnmarshalText(text []byte) error {
	*m = Mode(text)
	if *m != Direct && *m != Envelope {
		return fmt.Errorf("%q is no way to wrap; use %s or %s", text, Direct, Envelope)
	}
	return nil
}

func modeOf(wrapped []byte) Mode {
	if envelope.Is(wrapped) {
		return Envelope
	}
	return Direct
}

// A Request says under what to wrap a key, or under what it is wrapped.
type Request struct {
	KeyID string
	AAD   []byte
	// Mode counts only for wrapping; a wrapped key shows its own.
	Mode Mode
	// Caller is who asks, for a hub to decide on.
	Caller identity.Caller
	// InBatch says that more unwraps are on their way, so one is worth holding
	// back for a moment to share a KMS call.
	InBatch bool
	// Fresh makes an unwrap ask the KMS, whatever is cached here or at a hub. The cache
	// takes the answer as it takes that of a miss.
	Fresh bool

	// cachedOnly makes an unwrap fail rather than wait.
	cachedOnly bool
	// uncached makes a KMS unwrap without the help of any cache.
	uncached bool
}

// ErrNotCached is the answer to a caller who will not wait for a KMS.
var ErrNotCached = errors.New("not cached")

// ErrOldHub is the answer of a hub that does not know a part of the request.
var ErrOldHub = fault.InvalidRequest.Errorf("the hub is too old for this request; upgrade the hub")

// Lookup is how a backend unwraps: through the cache, and with load on a miss.
func (r Request) Lookup(ctx context.Context, c *cache.Cache, id cache.ID, load cache.Loader) (Key, error) {
	id.Share = quota.CacheShare(ctx)
	var found cache.Result
	var err error
	switch {
	case r.Fresh && r.cachedOnly:
		err = ErrNotCached
	case r.Fresh:
		found, err = c.Reload(ctx, id, load)
	default:
		found, err = lookup(ctx, c, id, load, r.cachedOnly)
	}
	// A hub's backend notes the key's tables.
	tables, _ := found.Note.([]string)
	return Key{Plaintext: found.Key, Wrapped: id.Wrapped, TTL: found.TTL, Cached: found.Hit, Tables: tables}, err
}

func lookup(
	ctx context.Context, c *cache.Cache, id cache.ID, load cache.Loader, cachedOnly bool,
) (cache.Result, error) {
	if !cachedOnly {
		return c.Get(ctx, id, load)
	}
	found, hit := c.TryGet(ctx, id, load)
	if !hit {
		return cache.Result{}, ErrNotCached
	}
	return found, nil
}

// A Key is a data key in both its forms.
type Key struct {
	// Plaintext belongs to the caller. It is set by Unwrap and Generate.
	Plaintext secret.Bytes
	Wrapped   []byte
	// TTL is how much longer the plaintext may be cached.
	TTL time.Duration
	// Cached reports that nobody waited for a KMS or a hub.
	Cached bool
	// Tables are those that hold the key, as far as the daemon that decides knows. The slice is shared.
	Tables []string
}

// Info describes a master key.
type Info struct {
	KeyID, Provider string
	Mode            Mode
}

func random(length int) secret.Bytes {
	b := make([]byte, length)
	rand.Read(b)
	return secret.New(b)
}
