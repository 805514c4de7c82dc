package keys

import (
	"context"
	"sync"
	"time"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/envelope"
	"github.com/keyberg/keyberg/internal/limits"
	"github.com/keyberg/keyberg/internal/secret"
	"github.com/keyberg/keyberg/providers"
)

// A KMS is a provider behind the cache. The key ids in its requests are the
// provider's own names.
type KMS struct {
	name           string
	provider       providers.Provider
	cache          *cache.Cache
	branchLifetime time.Duration
	// branches maps a master key's name to the *branch that last wrapped under
	// it. The branch key itself is in the cache, and expires there.
	branches sync.Map
}

// NewKMS returns provider behind c. Its name must be unique among those that
// share the cache. A branch key wraps for at most branchLifetime.
func NewKMS(name string, provider providers.Provider, c *cache.Cache, branchLifetime time.Duration) *KMS {
	return &KMS{name: name, provider: provider, cache: c, branchLifetime: branchLifetime}
}

func (k *KMS) wrap(ctx context.Context, req Request, plaintext secret.Bytes) (Key, error) {
	if req.Mode == Envelope {
		return k.wrapEnvelope(ctx, req, plaintext)
	}
	wrapped, ttl, err := k.wrapDirect(ctx, req, plaintext)
	return Key{Wrapped: wrapped.Ciphertext, TTL: ttl}, err
}

// wrapUnderNewest is wrap for a caller who has just rotated the master key and
// is about to retire the old version, so that no older branch key will do.
func (k *KMS) wrapUnderNewest(ctx context.Context, req Request, plaintext secret.Bytes) (Key, error) {
	if req.Mode == Envelope {
		if err := k.dropOutdatedBranch(ctx, req.KeyID); err != nil {
			return Key{}, err
		}
	}
	key, err := k.wrap(ctx, req, plaintext)
	key.Cached = false
	return key, err
}

func (k *KMS) unwrap(ctx context.Context, req Request, wrapped []byte) (Key, error) {
	if envelope.Is(wrapped) {
		return k.unwrapEnvelope(ctx, req, wrapped)
	}
	return k.unwrapDirect(ctx, req, wrapped)
}

func (k *KMS) wrapDirect(ctx context.Context, req Request, plaintext secret.Bytes) (wrapped providers.Wrapped, ttl time.Duration, err error) {
	ttl, err = k.cache.Fill(func() (cache.ID, cache.Value, error) {
		if wrapped, err = k.provider.Wrap(ctx, req.KeyID, plaintext.Reveal(), req.AAD); err == nil {
			// What UnwrapKey would refuse must never be handed out.
			err = limits.CheckWrappedKey(wrapped.Ciphertext)
		}
		if err != nil {
			return cache.ID{}, cache.Value{}, err
		}
		return k.id(req, wrapped.Ciphertext), cache.Value{Key: plaintext.Clone()}, nil
	})
	return wrapped, ttl, err
}

func (k *KMS) unwrapDirect(ctx context.Context, req Request, wrapped []byte) (Key, error) {
	found, err := k.cache.Get(ctx, k.id(req, wrapped), func(ctx context.Context) (cache.Value, error) {
		plaintext, err := k.provider.Unwrap(ctx, req.KeyID, wrapped, req.AAD)
		return cache.Value{Key: secret.New(plaintext)}, err
	})
	return Key{Plaintext: found.Key, Wrapped: wrapped, TTL: found.TTL, Cached: found.Hit}, err
}

func (k *KMS) id(req Request, wrapped []byte) cache.ID {
	return cache.ID{Provider: k.name, Key: req.KeyID, AAD: req.AAD, Wrapped: wrapped}
}
