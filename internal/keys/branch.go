package keys

import (
	"context"
	"errors"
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

// forBranch turns req into one about a branch key under the same master key.
func forBranch(req Request) Request {
	req.AAD = []byte(envelope.BranchAAD)
	return req
}

// writerID is the cache's name for the branch key that wraps under key now.
func (k *KMS) writerID(key string) cache.ID {
	return cache.ID{Provider: k.Name, Key: key, Scope: []string{"writer"}, Local: k.Guard.Local()}
}

// writer returns the branch key to wrap under.
func (k *KMS) writer(ctx context.Context, key string) (cache.Result, *branch, error) {
	found, err := k.Cache.Get(ctx, k.writerID(key), func(ctx context.Context) (cache.Value, error) {
		return k.renew(ctx, forBranch(Request{KeyID: key}))
	})
	b, _ := found.Note.(*branch)
	return found, b, err
}

// renew decides which branch key wraps for the next TTL. It first has the KMS
// wrap a new one: that shows that wrapping is still allowed and tells the
// master key's version, and needs no permission to describe keys. The old one
// stays if it is under that version, is young enough, and still opens.
func (k *KMS) renew(ctx context.Context, req Request) (cache.Value, error) {
	fresh := random(envelope.BranchKeySize)
	wrapped, _, err := k.wrapDirect(ctx, req, fresh)
	if err != nil {
		fresh.Wipe()
		return cache.Value{}, err
	}
	// The version is known as of now, however long the rest takes.
	now, ttl := time.Now(), k.Cache.Stats().TTL
	last, _ := k.branches.Load(req.KeyID)
	if old, ok := last.(*branch); ok && old.wrapped.Version == wrapped.Version && !now.Add(ttl).After(old.retires) {
		if plaintext, ok := k.reopen(ctx, req, old); ok {
			fresh.Wipe()
			return cache.Value{Key: plaintext, Note: old, NotAfter: now.Add(ttl)}, nil
		}
	}
	b := &branch{wrapped: wrapped, retires: now.Add(k.BranchLifetime)}
	k.branches.Store(req.KeyID, b)
	return cache.Value{Key: fresh, Note: b, NotAfter: now.Add(min(ttl, k.BranchLifetime))}, nil
}

// reopen has the KMS itself unwrap a branch key, and caches it for readers.
func (k *KMS) reopen(ctx context.Context, req Request, b *branch) (plaintext secret.Bytes, ok bool) {
	_, err := k.Cache.Fill(k.id(req, nil), func() (_ []byte, _ cache.Value, err error) {
		if plaintext, err = k.askUnwrap(ctx, req, b.wrapped.Ciphertext); err != nil {
			if !errors.Is(err, providers.ErrUnavailable) {
				k.Cache.Forget(k.id(req, b.wrapped.Ciphertext))
			}
			// Without its reason, so that a daemon that may only wrap keeps its cache.
			return nil, cache.Value{}, errors.New("the branch key does not open")
		}
		return b.wrapped.Ciphertext, cache.Value{Key: plaintext.Clone()}, nil
	})
	return plaintext, err == nil
}

// dropOutdatedBranch asks the KMS for the master key's version now, and gives
// up a branch key that is under another. It is for a caller who has just
// rotated the master key and is about to retire the old version.
func (k *KMS) dropOutdatedBranch(ctx context.Context, key string) error {
	found, b, err := k.writer(ctx, key)
	if err != nil {
		return err
	}
	found.Key.Wipe()
	probe, err := k.askWrap(ctx, forBranch(Request{KeyID: key}), random(envelope.BranchKeySize))
	k.Cache.Heed(k.writerID(key), err)
	if err == nil && probe.Version != b.wrapped.Version {
		k.Cache.Forget(k.writerID(key))
	}
	return err
}

func (k *KMS) wrapEnvelope(ctx context.Context, req Request, plaintext secret.Bytes) (Key, error) {
	found, b, err := k.writer(ctx, req.KeyID)
	// A keyring can be swapped for one without the branch key's version, and
	// what was wrapped after that would open only until the cache forgot it.
	if local, ok := k.Provider.(providers.Local); ok && err == nil {
		var version string
		version, err = local.Version(ctx, req.KeyID)
		k.Cache.Heed(k.writerID(req.KeyID), err)
		if err == nil && version != b.wrapped.Version {
			found.Key.Wipe()
			k.Cache.Forget(k.writerID(req.KeyID))
			found, b, err = k.writer(ctx, req.KeyID)
		}
	}
	defer found.Key.Wipe()
	if err != nil {
		return Key{}, err
	}
	wrapped, err := envelope.Seal(found.Key.Reveal(), b.wrapped.Ciphertext, plaintext.Reveal(), req.AAD)
	return Key{Wrapped: wrapped, TTL: found.TTL, Cached: found.Hit}, err
}

func (k *KMS) unwrapEnvelope(ctx context.Context, req Request, wrapped []byte) (Key, error) {
	e, err := envelope.Parse(wrapped)
	if err != nil {
		return Key{}, err
	}
	branchKey, err := k.unwrapDirect(ctx, forBranch(req), e.WrappedBranch)
	if err != nil {
		return Key{}, err
	}
	defer branchKey.Plaintext.Wipe()
	plaintext, err := e.Open(branchKey.Plaintext.Reveal(), req.AAD)
	return Key{Plaintext: secret.New(plaintext), Wrapped: wrapped, TTL: branchKey.TTL, Cached: branchKey.Cached}, err
}
