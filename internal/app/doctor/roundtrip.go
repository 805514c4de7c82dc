package doctor

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/loadgen"
)

// errOnlyUnwraps is the outcome for a reader's policy, under which nothing can be wrapped to try.
var errOnlyUnwraps = errors.New("this caller may unwrap but not wrap, so there is no wrapped key to try")

// roundTrip tries a master key in the first of the ways that the policy leaves this
// caller, and says what it did.
func roundTrip(ctx context.Context, c *client.Client, keyID string) (string, error) {
	// A slow KMS is asked up to five times in a row.
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	made, err := c.GenerateKey(ctx, client.GenerateRequest{KeyID: keyID})
	if err == nil {
		return unwrapAgain(ctx, c, keyID, made, "generated")
	}
	if !errors.Is(err, client.ErrDenied) {
		return "", err
	}

	plaintext := make([]byte, 32)
	rand.Read(plaintext)
	made, err = c.WrapKey(ctx, client.WrapRequest{KeyID: keyID, Plaintext: plaintext})
	if err == nil {
		made.Plaintext = plaintext
		return unwrapAgain(ctx, c, keyID, made, "wrapped")
	}
	if !errors.Is(err, client.ErrDenied) {
		return "", err
	}

	err = encryptAndDecrypt(ctx, c, keyID)
	if !errors.Is(err, client.ErrDenied) {
		return fmt.Sprintf("encrypted and decrypted under %q, perhaps from the cache", keyID), err
	}

	// Only a caller who may unwrap gets to hear that this is no wrapped key.
	_, err = c.UnwrapKey(ctx, client.UnwrapRequest{KeyID: keyID, Wrapped: []byte("keyberg doctor")})
	if err == nil || errors.Is(err, client.ErrBadCiphertext) {
		return "", errOnlyUnwraps
	}
	return "", err
}

// unwrapAgain opens a key that has just been made, and wipes it. The verb says how it was made.
func unwrapAgain(ctx context.Context, c *client.Client, keyID string, made client.Key, verb string) (string, error) {
	defer clear(made.Plaintext)
	opened, err := c.UnwrapKey(ctx, client.UnwrapRequest{KeyID: keyID, Wrapped: made.Wrapped})
	if err != nil {
		return "", err
	}
	defer clear(opened.Plaintext)
	if subtle.ConstantTimeCompare(made.Plaintext, opened.Plaintext) != 1 {
		return "", fmt.Errorf("key %q unwrapped to other bytes than were %s", keyID, verb)
	}
	done := fmt.Sprintf("%s and unwrapped under %q", verb, keyID)
	// Only a rewrap makes the daemon have the KMS itself unwrap.
	_, err = c.RewrapKey(ctx, client.RewrapRequest{KeyID: keyID, Wrapped: made.Wrapped})
	if errors.Is(err, client.ErrDenied) {
		return done + `, perhaps from the cache; to try the KMS itself, this caller needs "rewrap"`, nil
	}
	return done, err
}

// encryptAndDecrypt sends an empty stream there and back.
func encryptAndDecrypt(ctx context.Context, c *client.Client, keyID string) error {
	d := loadgen.Daemon{Client: c, KeyID: keyID}
	var sealed bytes.Buffer
	if err := d.Seal(ctx, &sealed, bytes.NewReader(nil)); err != nil {
		return err
	}
	return d.Unseal(ctx, io.Discard, &sealed)
}
