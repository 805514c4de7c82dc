// Package vault provides master keys from the transit engine of HashiCorp Vault
// or OpenBao.
//
// A ciphertext is Vault's own text, "vault:v1:…". Each call is one request,
// with no retry. Only a denied call makes more: to try a fresh token, and for
// Wrap to learn whether the key exists.
package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/keyname"
	"github.com/keyberg/keyberg/internal/base/livefile"
	"github.com/keyberg/keyberg/providers"
)

// New returns a provider for the transit engine that opts describes. It checks
// opts and reads the files named there, but does not call Vault.
//
// The provider is a [providers.Batcher] and an io.Closer. From its first call
// until it is closed, it keeps its token alive.
func New(opts Options) (providers.Provider, error) {
	mount, err := cleanPath("mount", opts.Mount, "transit")
	if err != nil {
		return nil, err
	}
	client, err := newClient(opts)
	if err != nil {
		return nil, err
	}
	background, stop := context.WithCancel(context.Background())
	tokens, err := newTokenSource(background, client, opts)
	if err != nil {
		stop()
		return nil, err
	}
	return &provider{client: client, tokens: tokens, mount: mount, stop: stop}, nil
}

// cleanPath returns the path that a setting gives, or else the usual one.
func cleanPath(field, path, usual string) (string, error) {
	clean := cmp.Or(strings.Trim(path, "/"), usual)
	for segment := range strings.SplitSeq(clean, "/") {
		if !keyname.Valid(segment) {
			return "", fmt.Errorf("%s %s is malformed; expected a path such as %s or team/%[3]s",
				field, fault.Quote(path), usual)
		}
	}
	return clean, nil
}

type provider struct {
	client *client
	tokens tokenSource
	mount  string
	stop   func()
}

// Close ends logins and renewals. It revokes no token, since calls may still be
// using it.
func (p *provider) Close() error {
	p.stop()
	p.client.http.CloseIdleConnections()
	return nil
}

// Followed returns the provider's files, for the daemon's status.
func (p *provider) Followed() livefile.Set { return p.client.files }

// Expiry returns when the token in use expires, as Vault last said, or zero if that
// is unknown or never. It neither calls Vault nor waits.
func (p *provider) Expiry() time.Time { return p.tokens.held().expiry() }

// authorized makes a call with the current token. If Vault denies it and there
// is another token to be had, it makes the call once more.
func (p *provider) authorized(ctx context.Context, call func(*token) (reply, error)) (reply, error) {
	first, err := p.tokens.get(ctx)
	if err != nil {
		return reply{}, err
	}
	r, denial := call(first)
	if !errors.Is(denial, providers.ErrDenied) {
		return r, denial
	}
	second, err := p.tokens.replace(ctx, first)
	if err != nil || second == first {
		// Not every Vault says that the token is what it denies.
		if first.hasExpired() {
			denial = errDeadToken
		}
		return reply{}, cmp.Or(err, denial)
	}
	r, err = call(second)
	if errors.Is(err, errDeadToken) && !second.issued.IsZero() {
		err = fault.ProviderUnavailable.Errorf("vault does not accept the token that it has just issued; " +
			"try again, or check the role's token settings")
	}
	return r, err
}

func (p *provider) write(ctx context.Context, path string, body any) (reply, error) {
	return p.authorized(ctx, func(t *token) (reply, error) { return p.client.write(ctx, t, path, body) })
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

// ciphertextForm captures the version of the key.
var ciphertextForm = regexp.MustCompile(`(?s)^vault:v(\d+):.`)

func (p *provider) Wrap(ctx context.Context, key string, plaintext, aad []byte) (providers.Wrapped, error) {
	if err := keyname.Check(key); err != nil {
		return providers.Wrapped{}, err
	}
	r, err := p.write(ctx, p.mount+"/encrypt/"+key, request{Plaintext: plaintext, AAD: aad, Type: noSuchType})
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
	match := ciphertextForm.FindStringSubmatch(r.Data.Ciphertext)
	if match == nil {
		return providers.Wrapped{}, p.client.unusableReply()
	}
	return providers.Wrapped{Ciphertext: []byte(r.Data.Ciphertext), Version: match[1]}, nil
}

func (p *provider) Unwrap(ctx context.Context, key string, ciphertext, aad []byte) ([]byte, error) {
	if err := keyname.Check(key); err != nil {
		return nil, err
	}
	if len(ciphertext) == 0 {
		return nil, badCiphertext()
	}
	r, err := p.write(ctx, p.mount+"/decrypt/"+key, request{Ciphertext: string(ciphertext), AAD: aad})
	if err != nil {
		return nil, err
	}
	if r.Data.Plaintext == nil {
		return nil, p.client.unusableReply()
	}
	return r.Data.Plaintext, nil
}

// VersionOf believes the number in a ciphertext once Vault has opened it.
func (p *provider) VersionOf(ctx context.Context, key string, ciphertext, aad []byte) (int, error) {
	plaintext, err := p.Unwrap(ctx, key, ciphertext, aad)
	if err != nil {
		return 0, err
	}
	clear(plaintext)
	match := ciphertextForm.FindSubmatch(ciphertext)
	if match == nil {
		return 0, nil
	}
	version, err := strconv.Atoi(string(match[1]))
	if err != nil {
		return 0, p.client.unusableReply()
	}
	return version, nil
}

func (p *provider) List(ctx context.Context) ([]string, error) {
	r, err := p.authorized(ctx, func(t *token) (reply, error) { return p.client.list(ctx, t, p.mount+"/keys") })
	return r.Data.Keys, err
}
