package keys

import (
	"context"
	"time"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/envelope"
	"github.com/keyberg/keyberg/internal/secret"
	"github.com/keyberg/keyberg/providers"
)

// A branch is what is known of a branch key besides its bytes.
type branch struct {
	wrapped providers.Wrapped
	retires time.Time
}

func branchRequest(key string) Request {
	return Request{KeyID: key, AAD: []byte(envelope.BranchAAD)}
}

// writerID is the cache's name for the branch key that wraps under key now.
// No request can reach it, since a request's wrapped key is never empty.
func (k *KMS) writerID(key string) cache.ID { return k.id(branchRequest(key), nil) }

// writer returns the branch key to wrap under.
func (k *KMS) writer(ctx context.Context, key string) (cache.Result, *branch, error) {
	found, err := k.cache.Get(ctx, k.writerID(key), func(ctx context.Context) (cache.Value, error) {
		return k.renew(ctx, key)
	})
	b, _ := found.Note.(*branch)
	return found, b, err
}

// renew decides which branch key wraps for the next TTL. It first has the KMS
// wrap a new one: that shows that wrapping is still allowed and tells the
// master key's version, and needs no permission to describe keys. The old one
// stays if it is under that version, is young enough, and still opens.
func (k *KMS) renew(ctx context.Context, key string) (cache.Value, error) {
	req, fresh := branchRequest(key), random(envelope.BranchKeySize)
	wrapped, _, err := k.wrapDirect(ctx, req, fresh)
	if err != nil {
		fresh.Wipe()
		return cache.Value{}, err
	}
	last, _ := k.branches.Load(key)
	if old, ok := last.(*branch); ok && old.wrapped.Version == wrapped.Version && time.Now().Before(old.retires) {
		// Through the cache, so that what it wraps next opens without the KMS.
		if opened, err := k.unwrapDirect(ctx, req, old.wrapped.Ciphertext); err == nil {
			fresh.Wipe()
			return cache.Value{Key: opened.Plaintext, Note: old, MaxTTL: new(min(opened.TTL, time.Until(old.retires)))}, nil
		}
	}
	b := &branch{wrapped: wrapped, retires: time.Now().Add(k.branchLifetime)}
	k.branches.Store(key, b)
	return cache.Value{Key: fresh, Note: b, MaxTTL: &k.branchLifetime}, nil
}

// dropOutdatedBranch asks the KMS for the master key's version now, and gives
// up a branch key that is under another.
func (k *KMS) dropOutdatedBranch(ctx context.Context, key string) error {
	found, b, err := k.writer(ctx, key)
	if err != nil {
		return err
	}
	found.Key.Wipe()
	probe, err := k.provider.Wrap(ctx, key, random(envelope.BranchKeySize).Reveal(), branchRequest(key).AAD)
	if err == nil && probe.Version != b.wrapped.Version {
		k.cache.Forget(k.writerID(key))
	}
	return err
}

func (k *KMS) wrapEnvelope(ctx context.Context, req Request, plaintext secret.Bytes) (Key, error) {
	found, b, err := k.writer(ctx, req.KeyID)
	if err != nil {
		return Key{}, err
	}
	defer found.Key.Wipe()
	wrapped, err := envelope.Seal(found.Key.Reveal(), b.wrapped.Ciphertext, plaintext.Reveal(), req.AAD)
	return Key{Wrapped: wrapped, TTL: found.TTL, Cached: found.Hit}, err
}

func (k *KMS) unwrapEnvelope(ctx context.Context, req Request, wrapped []byte) (Key, error) {
	e, err := envelope.Parse(wrapped)
	if err != nil {
		return Key{}, err
	}
	branchKey, err := k.unwrapDirect(ctx, branchRequest(req.KeyID), e.WrappedBranch)
	if err != nil {
		return Key{}, err
	}
	defer branchKey.Plaintext.Wipe()
	plaintext, err := e.Open(branchKey.Plaintext.Reveal(), req.AAD)
	return Key{Plaintext: secret.New(plaintext), Wrapped: wrapped, TTL: branchKey.TTL, Cached: branchKey.Cached}, err
}
