// Package keyring provides master keys from a local file, which the command
// "keyberg keyring" makes and edits.
//
// A ciphertext is AES-GCM's nonce, data and tag. It does not name its version,
// so versions are tried from the newest.
package keyring

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/keyname"
	"github.com/keyberg/keyberg/internal/base/livefile"
	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/internal/format/keyfile"
	"github.com/keyberg/keyberg/providers"
)

// New returns a provider for the keyring at path, which must be there and
// sound. The provider only reads the file, and sees a change on its next call.
// While the file is missing or damaged, calls fail with
// [providers.ErrUnavailable].
func New(path string) (providers.Provider, error) {
	file, err := keyfile.Follow(path)
	if err != nil {
		return nil, err
	}
	return &provider{path: path, file: file}, nil
}

type provider struct {
	path string
	file *livefile.Source[keyfile.Ring]
}

// Followed returns the provider's file, for the daemon's status.
func (p *provider) Followed() livefile.Set { return livefile.Set{"path": p.file} }

func (p *provider) Wrap(ctx context.Context, name string, plaintext, aad []byte) (providers.Wrapped, error) {
	key, err := p.key(ctx, name)
	if err != nil {
		return providers.Wrapped{}, err
	}
	version := key.Newest()
	aead, err := secret.GCM(version.Key.Reveal())
	if err != nil {
		return providers.Wrapped{}, err
	}
	return providers.Wrapped{Ciphertext: aead.Seal(nil, nil, plaintext, aad), Version: identify(version)}, nil
}

func (p *provider) Version(ctx context.Context, name string) (string, error) {
	key, err := p.key(ctx, name)
	if err != nil {
		return "", err
	}
	return identify(key.Newest()), nil
}

// identify goes by a version's key and not its number, which a keyring that was
// restored or made anew can give to another key.
func identify(version keyfile.Version) string {
	sum := sha256.Sum256(version.Key.Reveal())
	return hex.EncodeToString(sum[:8])
}

func (p *provider) Unwrap(ctx context.Context, name string, ciphertext, aad []byte) ([]byte, error) {
	plaintext, _, err := p.open(ctx, name, ciphertext, aad)
	return plaintext, err
}

func (p *provider) VersionOf(ctx context.Context, name string, ciphertext, aad []byte) (int, error) {
	plaintext, version, err := p.open(ctx, name, ciphertext, aad)
	clear(plaintext)
	return version, err
}

// open returns the plaintext, and the number of the version that opened it.
func (p *provider) open(ctx context.Context, name string, ciphertext, aad []byte) ([]byte, int, error) {
	key, err := p.key(ctx, name)
	if err != nil {
		return nil, 0, err
	}
	for _, version := range slices.Backward(key.Versions) {
		aead, err := secret.GCM(version.Key.Reveal())
		if err != nil {
			return nil, 0, err
		}
		if plaintext, err := aead.Open(nil, nil, ciphertext, aad); err == nil {
			return plaintext, version.Number, nil
		}
	}
	return nil, 0, fault.BadCiphertext.Errorf("no version of the key opens the wrapped key; " +
		"check the key id, the aad, and that this is the keyring that wrapped it")
}

func (p *provider) List(ctx context.Context) ([]string, error) {
	ring, err := p.ring(ctx)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(ring.Keys))
	for i, key := range ring.Keys {
		names[i] = key.Name
	}
	return names, nil
}

func (p *provider) key(ctx context.Context, name string) (*keyfile.Key, error) {
	if err := keyname.Check(name); err != nil {
		return nil, err
	}
	ring, err := p.ring(ctx)
	if err != nil {
		return nil, err
	}
	key := ring.Find(name)
	if key == nil {
		return nil, fault.KeyNotFound.Errorf("the keyring has no such key; "+
			"check the name, or make it with: keyberg keyring create %s --keyring %s", fault.Quote(name), p.path)
	}
	return key, nil
}

func (p *provider) ring(ctx context.Context) (*keyfile.Ring, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// The last good ring must not serve: a key that it wrapped with may be lost with the file.
	reading := p.file.Look()
	if reading.Err != nil {
		return nil, fault.ProviderUnavailable.Errorf("%w", keyfile.Explain(p.path, reading.Err))
	}
	return reading.Value, nil
}
