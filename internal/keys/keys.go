// Package keys wraps, unwraps and generates data keys.
//
// A [Router] checks each request and finds the route of its key id. A [KMS]
// then does the work, through the cache: in direct mode by asking its provider,
// and in envelope mode under a branch key. Nothing here knows about policy.
package keys

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/keyberg/keyberg/internal/envelope"
	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/internal/limits"
	"github.com/keyberg/keyberg/internal/secret"
)

// A Mode is a way to wrap. The zero value leaves the choice to the route.
type Mode string

// The modes.
const (
	Direct   Mode = "direct"
	Envelope Mode = "envelope"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *Mode) UnmarshalText(text []byte) error {
	if *m = Mode(text); *m != Direct && *m != Envelope {
		return fmt.Errorf("%q is no way to wrap; use %s or %s", text, Direct, Envelope)
	}
	return nil
}

// A Request says under what to wrap a key, or under what it is wrapped.
type Request struct {
	KeyID string
	AAD   []byte
	// Mode counts only for wrapping; a wrapped key shows its own.
	Mode Mode
}

// A Key is a data key in both its forms.
type Key struct {
	// Plaintext belongs to the caller. It is set by Unwrap and Generate.
	Plaintext secret.Bytes
	Wrapped   []byte
	// TTL is how much longer the plaintext may be cached.
	TTL time.Duration
	// Cached reports that nobody waited for a KMS.
	Cached bool
}

// Wrap wraps plaintext.
func (r *Router) Wrap(ctx context.Context, req Request, plaintext secret.Bytes) (Key, error) {
	if err := limits.CheckPlaintextKey(plaintext.Reveal()); err != nil {
		return Key{}, err
	}
	kms, req, err := r.resolve(req)
	if err != nil {
		return Key{}, err
	}
	return kms.wrap(ctx, req, plaintext)
}

// Generate makes a random key of the given length, 0 meaning 32, and wraps it.
func (r *Router) Generate(ctx context.Context, req Request, length int) (Key, error) {
	if !slices.Contains([]int{0, 16, 24, 32, 64}, length) {
		return Key{}, fault.InvalidRequest.Errorf("length is %d; use 16, 24, 32 or 64 bytes", length)
	}
	plaintext := random(cmp.Or(length, 32))
	key, err := r.Wrap(ctx, req, plaintext)
	if err != nil {
		return Key{}, err
	}
	key.Plaintext = plaintext
	return key, nil
}

// Unwrap opens a wrapped key of either mode.
func (r *Router) Unwrap(ctx context.Context, req Request, wrapped []byte) (Key, error) {
	if err := limits.CheckWrappedKey(wrapped); err != nil {
		return Key{}, err
	}
	kms, req, err := r.resolve(req)
	if err != nil {
		return Key{}, err
	}
	return kms.unwrap(ctx, req, wrapped)
}

// Rewrap wraps a wrapped key anew, under the newest version of newKeyID. An
// empty newKeyID or mode means as it was.
func (r *Router) Rewrap(ctx context.Context, req Request, wrapped []byte, newKeyID string) (Key, error) {
	kms, to, err := r.resolve(Request{
		KeyID: cmp.Or(newKeyID, req.KeyID),
		AAD:   req.AAD,
		Mode:  cmp.Or(req.Mode, modeOf(wrapped)),
	})
	if err != nil {
		return Key{}, err
	}
	old, err := r.Unwrap(ctx, req, wrapped)
	if err != nil {
		return Key{}, err
	}
	defer old.Plaintext.Wipe()
	return kms.wrapUnderNewest(ctx, to, old.Plaintext)
}

func modeOf(wrapped []byte) Mode {
	if envelope.Is(wrapped) {
		return Envelope
	}
	return Direct
}

func random(length int) secret.Bytes {
	b := make([]byte, length)
	rand.Read(b)
	return secret.New(b)
}
