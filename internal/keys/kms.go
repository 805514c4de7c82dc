package keys

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/base/limits"
	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/internal/format/envelope"
	"github.com/keyberg/keyberg/internal/keys/breaker"
	"github.com/keyberg/keyberg/internal/keys/quota"
	"github.com/keyberg/keyberg/providers"
)

// A KMS is the [Backend] of a provider.
type KMS struct {
	// Name must be unique among the backends that share the cache.
	Name     string
	Provider providers.Provider
	Guard    *breaker.Guard
	Cache    *cache.Cache
	// AliasCache keeps the keys' other names. It is apart from Cache, so that a KMS's
	// refusal to describe a key does not drop what is cached under it.
	AliasCache *cache.Cache
	// BranchLifetime is the longest that one branch key wraps.
	BranchLifetime time.Duration

	// branches maps a master key's name to the *branch that last wrapped under
	// it. The branch key itself is in the cache, and expires there.
	branches sync.Map
	batches  batcher
}

// Wrap implements [Backend].
func (k *KMS) Wrap(ctx context.Context, req Request, plaintext secret.Bytes) (Key, error) {
	if req.Mode == Envelope {
		return k.wrapEnvelope(ctx, req, plaintext)
	}
	wrapped, ttl, err := k.wrapDirect(ctx, req, plaintext)
	return Key{Wrapped: wrapped.Ciphertext, TTL: ttl}, err
}

// Generate implements [Backend]. The key is made here, since some KMSs drop the
// aad from a key that they make.
func (k *KMS) Generate(ctx context.Context, req Request, length int) (Key, error) {
	plaintext := random(length)
	key, err := k.Wrap(ctx, req, plaintext)
	if err != nil {
		return Key{}, err
	}
	key.Plaintext = plaintext
	return key, nil
}

// Unwrap implements [Backend].
func (k *KMS) Unwrap(ctx context.Context, req Request, wrapped []byte) (Key, error) {
	if envelope.Is(wrapped) {
		return k.unwrapEnvelope(ctx, req, wrapped)
	}
	return k.unwrapDirect(ctx, req, wrapped)
}

// List implements [Backend].
func (k *KMS) List(ctx context.Context, _ identity.Caller) ([]Info, error) {
	names, err := breaker.Call(ctx, k.Guard, k.Provider.List)
	infos := make([]Info, len(names))
	for i, name := range names {
		infos[i].KeyID = name
	}
	return infos, err
}

// Aliases implements [Backend]. They are cached as keys are.
func (k *KMS) Aliases(ctx context.Context, keyID string, cachedOnly bool) ([]string, error) {
	namer, ok := k.Provider.(providers.Namer)
	if !ok {
		return nil, nil
	}
	id := cache.ID{Provider: k.Name, Key: keyID}
	load := func(ctx context.Context) (cache.Value, error) {
		names, err := breaker.Call(ctx, k.Guard.ForNames(keyID), func(ctx context.Context) ([]string, error) {
			return namer.Names(ctx, keyID)
		})
		return cache.Value{Note: names}, err
	}
	found, err := lookup(ctx, k.AliasCache, id, load, cachedOnly)
	names, _ := found.Note.([]string)
	return names, err
}

// Purge implements [Backend].
func (k *KMS) Purge() {
	k.branches.Clear()
	k.AliasCache.PurgeProvider(k.Name)
}

// PurgeKeys implements [Backend].
func (k *KMS) PurgeKeys(matches func(name string) bool) int {
	// In this order, no request in between can bring an old branch key back.
	for key := range k.branches.Range {
		if name, _ := key.(string); matches(name) {
			k.branches.Delete(key)
		}
	}
	k.AliasCache.PurgeKeys(k.Name, matches)
	return k.Cache.PurgeKeys(k.Name, matches)
}

func (k *KMS) wrapDirect(
	ctx context.Context, req Request, plaintext secret.Bytes,
) (wrapped providers.Wrapped, ttl time.Duration, err error) {
	id := k.id(req, nil)
	id.Share = quota.CacheShare(ctx)
	ttl, err = k.Cache.Fill(id, func() ([]byte, cache.Value, error) {
		wrapped, err = k.askWrap(ctx, req, plaintext)
		return wrapped.Ciphertext, cache.Value{Key: plaintext.Clone()}, err
	})
	return wrapped, ttl, err
}

func (k *KMS) unwrapDirect(ctx context.Context, req Request, wrapped []byte) (Key, error) {
	if req.uncached {
		plaintext, err := k.askUnwrap(ctx, req, wrapped)
		return Key{Plaintext: plaintext}, err
	}
	// Every cache hit pays for what this closure holds, so it leaves out the rest of req.
	keyID, aad, inBatch := req.KeyID, req.AAD, req.InBatch
	return req.Lookup(ctx, k.Cache, k.id(req, wrapped), func(ctx context.Context) (cache.Value, error) {
		plaintext, err := k.askUnwrap(ctx, Request{KeyID: keyID, AAD: aad, InBatch: inBatch}, wrapped)
		return cache.Value{Key: plaintext}, err
	})
}

func (k *KMS) askWrap(ctx context.Context, req Request, plaintext secret.Bytes) (providers.Wrapped, error) {
	wrapped, err := breaker.Call(ctx, k.Guard.For(req.KeyID), func(ctx context.Context) (providers.Wrapped, error) {
		return k.Provider.Wrap(ctx, req.KeyID, plaintext.Reveal(), req.AAD)
	})
	if err == nil {
		// What UnwrapKey would refuse must never be handed out.
		err = limits.CheckWrappedKey(wrapped.Ciphertext)
	}
	return wrapped, err
}

func (k *KMS) askUnwrap(ctx context.Context, req Request, wrapped []byte) (secret.Bytes, error) {
	guard := k.Guard.For(req.KeyID)
	if provider, ok := k.Provider.(providers.Batcher); ok && req.InBatch {
		send := func(items []providers.BatchItem) ([]providers.BatchResult, error) {
			return breaker.Call(ctx, guard, func(ctx context.Context) ([]providers.BatchResult, error) {
				return provider.UnwrapBatch(ctx, req.KeyID, items)
			})
		}
		result := k.batches.join(req.KeyID, providers.BatchItem{Ciphertext: wrapped, AAD: req.AAD}, send)
		if !errors.Is(result.Err, errTryAlone) {
			return secret.New(result.Plaintext), result.Err
		}
	}
	plaintext, err := breaker.Call(ctx, guard, func(ctx context.Context) ([]byte, error) {
		return k.Provider.Unwrap(ctx, req.KeyID, wrapped, req.AAD)
	})
	return secret.New(plaintext), err
}

func (k *KMS) id(req Request, wrapped []byte) cache.ID {
	return cache.ID{Provider: k.Name, Key: req.KeyID, AAD: req.AAD, Wrapped: wrapped, Local: k.Guard.Local()}
}
