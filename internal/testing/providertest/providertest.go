// Package providertest is the conformance suite that every provider passes.
package providertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	"github.com/keyberg/keyberg/providers"
)

// A Harness gives the suite a provider, and an operator's hand on its KMS. A
// hook returns once its change is in force.
type Harness struct {
	// New returns a provider. All that it returns share one KMS.
	New func(t *testing.T) providers.Provider
	// Create makes a master key, and returns the name that the provider knows it
	// by. label is unique.
	Create func(t *testing.T, label string) (key string)
	// Rotate adds a version to a key. Nil means that the KMS cannot.
	Rotate func(t *testing.T, key string)
	// Retire withdraws version 1 of a key that was rotated once. Nil means that
	// the KMS cannot.
	Retire func(t *testing.T, key string)
	// Disable withdraws a whole key. Nil means that the KMS cannot.
	Disable func(t *testing.T, key string)
	// Alias gives a key one more name, and returns it. Nil means that the KMS
	// cannot.
	Alias func(t *testing.T, key string) (alias string)
	// MissingKey is well formed, but names no key.
	MissingKey string
	// InvalidKeys are names that no key could have.
	InvalidKeys []string
	// HidesOldVersions means that the KMS tells the number of the newest version alone.
	HidesOldVersions bool
}

// Run runs the suite as subtests of t, one after another. A provider that is a
// [providers.Batcher], a [providers.Namer] or a [providers.Versioned] is tested as one.
func Run(t *testing.T, h Harness) {
	h.Create(t, "key-"+rand.Text()) // A keyring does not open until it has a key.
	sample := h.New(t)
	_, batcher := sample.(providers.Batcher)
	_, namer := sample.(providers.Namer)
	_, versioned := sample.(providers.Versioned)
	for _, test := range []struct {
		name     string
		run      func(*suite)
		possible bool
	}{
		{"wrapped_key_opens_on_another_provider", (*suite).roundTrip, true},
		{"wrapping_twice_differs", (*suite).randomized, true},
		{"slices_are_neither_changed_nor_kept", (*suite).ownership, true},
		{"another_aad_is_refused", (*suite).wrongAAD, true},
		{"another_key_is_refused", (*suite).wrongKey, true},
		{"damage_is_refused", (*suite).damage, true},
		{"missing_key_is_never_created", (*suite).missingKey, true},
		{"invalid_name_is_refused", (*suite).invalidName, true},
		{"list_names_the_keys", (*suite).list, true},
		{"ended_context_ends_the_call", (*suite).canceled, true},
		{"calls_may_be_concurrent", (*suite).concurrent, true},
		{"rotation_keeps_old_versions", (*suite).rotation, h.Rotate != nil},
		{"retired_version_is_refused_alone", (*suite).retired, h.Rotate != nil && h.Retire != nil},
		{"disabled_key_is_refused", (*suite).disabled, h.Disable != nil},
		{"batch_keeps_its_order", (*suite).fullBatch, batcher},
		{"batch_items_fail_alone", (*suite).mixedBatch, batcher},
		{"batch_under_a_bad_name_is_refused", (*suite).refusedBatch, batcher},
		{"batch_refuses_a_retired_version_alone", (*suite).retiredBatch, batcher && h.Rotate != nil && h.Retire != nil},
		{"names_reach_the_same_key", (*suite).otherNames, namer},
		{"missing_key_has_no_names", (*suite).noNames, namer},
		{"version_is_never_told_wrongly", (*suite).versions, versioned && h.Rotate != nil},
	} {
		if !test.possible {
			continue
		}
		t.Run(test.name, func(t *testing.T) {
			s := &suite{Harness: h, t: t, plaintext: testutil.Random(32), aad: []byte("table\x00\xff")}
			s.key = s.newKey()
			s.provider = h.New(t)
			test.run(s)
		})
	}
}

// suite is one test's fresh master key, provider and data key.
type suite struct {
	Harness
	t              *testing.T
	provider       providers.Provider
	key            string
	plaintext, aad []byte
}

func (s *suite) roundTrip() {
	writer := s.provider
	s.provider = s.New(s.t)
	for _, size := range []int{1, 16, 24, 32, 64, 4096} {
		for _, aadSize := range []int{0, 1, 4096} {
			s.plaintext, s.aad = testutil.Random(size), testutil.Random(aadSize)
			wrapped, err := writer.Wrap(s.t.Context(), s.key, s.plaintext, s.aad)
			if err != nil {
				s.t.Fatalf("Wrap of %d bytes with %d of aad: %v", size, aadSize, err)
			}
			s.opens(wrapped)
		}
	}
}

func (s *suite) randomized() {
	a, b := s.wrap(), s.wrap()
	if bytes.Equal(a.Ciphertext, b.Ciphertext) || bytes.Contains(a.Ciphertext, s.plaintext) {
		s.t.Error("the ciphertext repeats, or shows the plaintext")
	}
	if a.Version != b.Version {
		s.t.Errorf("the version went from %q to %q with no rotation", a.Version, b.Version)
	}
}

func (s *suite) ownership() {
	plaintext, aad := bytes.Clone(s.plaintext), bytes.Clone(s.aad)
	wrapped := s.wrap()
	ciphertext := bytes.Clone(wrapped.Ciphertext)
	clear(s.opens(wrapped))
	if !bytes.Equal(plaintext, s.plaintext) || !bytes.Equal(aad, s.aad) ||
		!bytes.Equal(ciphertext, wrapped.Ciphertext) {
		s.t.Error("an argument was changed")
	}
	clear(s.plaintext)
	clear(s.aad)
	s.plaintext, s.aad = plaintext, aad
	s.opens(wrapped)
}

func (s *suite) wrongAAD() {
	bound := s.wrap()
	s.unwrapFails(s.key, bound.Ciphertext, []byte("other"), providers.ErrBadCiphertext)
	s.unwrapFails(s.key, bound.Ciphertext, nil, providers.ErrBadCiphertext)

	s.aad = nil
	unbound := s.wrap()
	s.unwrapFails(s.key, unbound.Ciphertext, []byte("other"), providers.ErrBadCiphertext)
	s.aad = []byte{}
	s.opens(unbound)
}

func (s *suite) wrongKey() {
	s.unwrapFails(s.newKey(), s.wrap().Ciphertext, s.aad, providers.ErrBadCiphertext)
}

func (s *suite) damage() {
	sound := s.wrap().Ciphertext
	flipped := bytes.Clone(sound)
	flipped[len(flipped)/2] ^= 1
	for _, damaged := range [][]byte{
		flipped, sound[:len(sound)-4], sound[:1], sound[1:], slices.Concat(sound, []byte("AAAA")),
		testutil.Random(60), nil,
	} {
		s.unwrapFails(s.key, damaged, s.aad, providers.ErrBadCiphertext)
	}
}

func (s *suite) missingKey() {
	s.wrapFails(s.MissingKey, providers.ErrKeyNotFound)
	s.unwrapFails(s.MissingKey, s.wrap().Ciphertext, s.aad, providers.ErrKeyNotFound)
	if slices.Contains(s.names(), s.MissingKey) {
		s.t.Error("the missing key was created")
	}
}

func (s *suite) invalidName() {
	ciphertext := s.wrap().Ciphertext
	for _, name := range append([]string{"", "a/../" + s.key}, s.InvalidKeys...) {
		s.wrapFails(name, providers.ErrInvalid)
		s.unwrapFails(name, ciphertext, s.aad, providers.ErrInvalid)
	}
}

func (s *suite) list() {
	later := s.newKey()
	if names := s.names(); !slices.Contains(names, s.key) || !slices.Contains(names, later) {
		s.t.Errorf("List = %q, want %q and %q in it", names, s.key, later)
	}
}

func (s *suite) canceled() {
	ctx, cancel := context.WithCancel(s.t.Context())
	cancel()
	_, wrapErr := s.provider.Wrap(ctx, s.key, s.plaintext, s.aad)
	_, unwrapErr := s.provider.Unwrap(ctx, s.key, s.wrap().Ciphertext, s.aad)
	_, listErr := s.provider.List(ctx)
	for _, err := range []error{wrapErr, unwrapErr, listErr} {
		if !errors.Is(err, context.Canceled) || errors.Is(err, providers.ErrUnavailable) {
			s.t.Errorf("got %v, want the context's error alone", err)
		}
	}
}

func (s *suite) concurrent() {
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() {
			plaintext := testutil.Random(32)
			wrapped, wrapErr := s.provider.Wrap(s.t.Context(), s.key, plaintext, s.aad)
			got, unwrapErr := s.provider.Unwrap(s.t.Context(), s.key, wrapped.Ciphertext, s.aad)
			if err := errors.Join(wrapErr, unwrapErr); err != nil || !bytes.Equal(got, plaintext) {
				s.t.Errorf("the key did not come back: %v", err)
			}
		})
	}
	group.Wait()
}

func (s *suite) rotation() {
	before := s.wrap()
	s.Rotate(s.t, s.key)
	after := s.wrap()
	if before.Version == after.Version && after.Version != "" {
		s.t.Errorf("the version is still %q", after.Version)
	}
	s.opens(before)
	s.opens(after)
}

func (s *suite) retired() {
	before := s.wrap()
	s.Rotate(s.t, s.key)
	s.Retire(s.t, s.key)
	s.unwrapFails(s.key, before.Ciphertext, s.aad, providers.ErrVersionDisabled)
	s.opens(s.wrap())
}

func (s *suite) disabled() {
	wrapped := s.wrap()
	s.Disable(s.t, s.key)
	s.wrapFails(s.key, providers.ErrKeyDisabled)
	s.unwrapFails(s.key, wrapped.Ciphertext, s.aad, providers.ErrKeyDisabled)
}

func (s *suite) newKey() string { return s.Create(s.t, "key-"+rand.Text()) }

func (s *suite) wrap() providers.Wrapped {
	s.t.Helper()
	wrapped, err := s.provider.Wrap(s.t.Context(), s.key, s.plaintext, s.aad)
	if err != nil {
		s.t.Fatalf("Wrap: %v", err)
	}
	return wrapped
}

func (s *suite) opens(wrapped providers.Wrapped) []byte {
	s.t.Helper()
	got, err := s.provider.Unwrap(s.t.Context(), s.key, wrapped.Ciphertext, s.aad)
	if err != nil || !bytes.Equal(got, s.plaintext) {
		s.t.Fatalf("Unwrap = %x, %v; want %x", got, err, s.plaintext)
	}
	return got
}

func (s *suite) names() []string {
	s.t.Helper()
	names, err := s.provider.List(s.t.Context())
	if err != nil {
		s.t.Fatalf("List: %v", err)
	}
	return names
}

func (s *suite) wrapFails(key string, want error) {
	s.t.Helper()
	wrapped, err := s.provider.Wrap(s.t.Context(), key, s.plaintext, s.aad)
	s.failed("Wrap", key, wrapped.Ciphertext, err, want)
}

func (s *suite) unwrapFails(key string, ciphertext, aad []byte, want error) {
	s.t.Helper()
	plaintext, err := s.provider.Unwrap(s.t.Context(), key, ciphertext, aad)
	s.failed("Unwrap", key, plaintext, err, want)
}

func (s *suite) failed(call, key string, result []byte, err, want error) {
	s.t.Helper()
	switch {
	case !errors.Is(err, want) || fault.ReasonOf(err) != fault.ReasonOf(want) || result != nil:
		s.t.Errorf("%s under %q = %x, %v; want only %v", call, key, result, err, want)
	case strings.Contains(err.Error(), base64.StdEncoding.EncodeToString(s.plaintext)):
		s.t.Errorf("%s's error shows the key: %v", call, err)
	}
}
