// Package vault provides master keys from the transit engine of HashiCorp Vault
// or OpenBao.
//
// A ciphertext is Vault's own text, "vault:v1:…". Each call is one request,
// with no retry; only a denied Wrap makes a second, to learn why.
package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/internal/keyname"
	"github.com/keyberg/keyberg/providers"
)

// New returns a provider for the transit engine that opts describes. It checks
// opts and reads the token, but does not call Vault.
func New(opts Options) (providers.Provider, error) {
	mount := cmp.Or(strings.Trim(opts.Mount, "/"), "transit")
	for segment := range strings.SplitSeq(mount, "/") {
		if !keyname.Valid(segment) {
			return nil, fmt.Errorf("mount %s is malformed; expected a path such as transit or team/transit", fault.Quote(opts.Mount))
		}
	}
	token, err := newTokenSource(opts.Token, opts.TokenFile)
	if err != nil {
		return nil, err
	}
	client, err := newClient(opts.Address, token)
	if err != nil {
		return nil, err
	}
	return &provider{client: client, mount: mount}, nil
}

type provider struct {
	client *client
	mount  string
}

// noSuchType keeps encrypt from creating a missing key, as it otherwise does
// for a token that may. Vault reads the type only when it is about to create
// one, and refuses a type that it does not know.
const noSuchType = "keyberg-never-creates-keys"

// request is the body of encrypt and decrypt. Bytes travel as base64.
type request struct {
	Plaintext  []byte `json:"plaintext,omitzero"`
	Ciphertext string `json:"ciphertext,omitempty"`
	AAD        []byte `json:"associated_data,omitempty"`
	Type       string `json:"type,omitempty"`
}

func (p *provider) Wrap(ctx context.Context, key string, plaintext, aad []byte) (providers.Wrapped, error) {
	if err := keyname.Check(key); err != nil {
		return providers.Wrapped{}, err
	}
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	data, err := p.client.write(ctx, p.mount+"/encrypt/"+key, request{Plaintext: plaintext, AAD: aad, Type: noSuchType})
	if errors.Is(err, providers.ErrDenied) {
		// Vault takes encrypt under a missing key for an attempt to create it, and
		// denies that. Decrypt says whether the key is there.
		if _, probe := p.Unwrap(ctx, key, []byte("vault:v1:"), nil); errors.Is(probe, providers.ErrKeyNotFound) {
			err = probe
		}
	}
	if err != nil {
		return providers.Wrapped{}, err
	}
	version, ok := versionOf(data.Ciphertext)
	if !ok {
		return providers.Wrapped{}, p.client.nonsense()
	}
	return providers.Wrapped{Ciphertext: []byte(data.Ciphertext), Version: version}, nil
}

func (p *provider) Unwrap(ctx context.Context, key string, ciphertext, aad []byte) ([]byte, error) {
	if err := keyname.Check(key); err != nil {
		return nil, err
	}
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	data, err := p.client.write(ctx, p.mount+"/decrypt/"+key, request{Ciphertext: string(ciphertext), AAD: aad})
	if err != nil {
		return nil, err
	}
	if data.Plaintext == nil {
		return nil, p.client.nonsense()
	}
	return data.Plaintext, nil
}

func (p *provider) List(ctx context.Context) ([]string, error) {
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	return p.client.list(ctx, p.mount+"/keys")
}

// versionOf returns the N of "vault:vN:…".
func versionOf(ciphertext string) (version string, ok bool) {
	rest, ok := strings.CutPrefix(ciphertext, "vault:v")
	version, body, _ := strings.Cut(rest, ":")
	return version, ok && version != "" && strings.Trim(version, "0123456789") == "" && body != ""
}
