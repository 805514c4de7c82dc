package providertest

import (
	"bytes"
	"slices"

	"github.com/keyberg/keyberg/internal/testing/testutil"
	"github.com/keyberg/keyberg/providers"
)

// A batchCase is an item of a batch, and what must come of it.
type batchCase struct {
	item providers.BatchItem
	want providers.BatchResult
}

// sound wraps a new data key with aad.
func (s *suite) sound(aad []byte) batchCase {
	s.t.Helper()
	s.plaintext, s.aad = testutil.Random(32), aad
	return batchCase{providers.BatchItem{Ciphertext: s.wrap().Ciphertext, AAD: aad},
		providers.BatchResult{Plaintext: s.plaintext}}
}

func failing(ciphertext, aad []byte, want error) batchCase {
	return batchCase{providers.BatchItem{Ciphertext: ciphertext, AAD: aad}, providers.BatchResult{Err: want}}
}

func (s *suite) fullBatch() {
	cases := make([]batchCase, providers.MaxBatch)
	for i := range cases {
		cases[i] = s.sound(testutil.Random(i % 3 * 8))
	}
	s.batch(s.key, cases...)
	s.batch(s.key, cases[0])
	s.batch(s.key)
}

func (s *suite) mixedBatch() {
	bound := s.sound([]byte("aad"))
	unbound := s.sound(nil)
	bad := []batchCase{
		failing(bound.item.Ciphertext, nil, providers.ErrBadCiphertext),
		failing(bound.item.Ciphertext, []byte("other"), providers.ErrBadCiphertext),
		failing(unbound.item.Ciphertext, bound.item.AAD, providers.ErrBadCiphertext),
		failing(testutil.Random(60), nil, providers.ErrBadCiphertext),
		failing(nil, nil, providers.ErrBadCiphertext),
	}
	s.batch(s.key, bad...)
	for _, one := range bad {
		s.batch(s.key, one, bound, one, unbound, bound, one)
	}
}

func (s *suite) refusedBatch() {
	ciphertext := s.wrap().Ciphertext
	s.batch(s.newKey(), failing(ciphertext, s.aad, providers.ErrBadCiphertext))
	s.batch(s.MissingKey, failing(ciphertext, s.aad, providers.ErrKeyNotFound))
	s.batch("a/../"+s.key, failing(ciphertext, s.aad, providers.ErrInvalid))
}

func (s *suite) retiredBatch() {
	old := failing(s.wrap().Ciphertext, s.aad, providers.ErrVersionDisabled)
	s.Rotate(s.t, s.key)
	s.Retire(s.t, s.key)
	s.batch(s.key, old, s.sound(s.aad))
}

// batch unwraps cases in one call. An error of the whole counts for each item.
func (s *suite) batch(key string, cases ...batchCase) {
	s.t.Helper()
	var items []providers.BatchItem
	for _, c := range cases {
		items = append(items, c.item)
	}
	results, err := s.provider.(providers.Batcher).UnwrapBatch(s.t.Context(), key, items)
	if err != nil && results == nil && len(items) > 0 {
		results = slices.Repeat([]providers.BatchResult{{Err: err}}, len(items))
	} else if err != nil || len(results) != len(items) {
		s.t.Fatalf("UnwrapBatch of %d items gave %d results and %v", len(items), len(results), err)
	}
	for i, got := range results {
		if want := cases[i].want; want.Err != nil {
			s.failed("UnwrapBatch", key, got.Plaintext, got.Err, want.Err)
		} else if got.Err != nil || !bytes.Equal(got.Plaintext, want.Plaintext) {
			s.t.Errorf("item %d = %x, %v; want %x", i, got.Plaintext, got.Err, want.Plaintext)
		}
		clear(got.Plaintext) // No two results may share memory.
	}
}

func (s *suite) otherNames() {
	known := []string{s.key}
	if s.Alias != nil {
		known = append(known, s.Alias(s.t, s.key))
	}
	wrapped := s.wrap()
	s.newKey() // None of its names would open wrapped.
	for _, asked := range known {
		names, err := s.provider.(providers.Namer).Names(s.t.Context(), asked)
		if err != nil || slices.ContainsFunc(known, func(name string) bool { return !slices.Contains(names, name) }) {
			s.t.Errorf("Names(%q) = %q, %v; want %q in it", asked, names, err, known)
		}
		for _, name := range names {
			s.key = name
			s.opens(wrapped)
		}
	}
}

func (s *suite) noNames() {
	if names, err := s.provider.(providers.Namer).Names(s.t.Context(), s.MissingKey); err != nil || len(names) != 0 {
		s.t.Errorf("Names of a missing key = %q, %v; want nothing", names, err)
	}
}

func (s *suite) versions() {
	versioned := s.provider.(providers.Versioned)
	wantVersion := func(wrapped providers.Wrapped, want int) {
		s.t.Helper()
		got, err := versioned.VersionOf(s.t.Context(), s.key, wrapped.Ciphertext, s.aad)
		if err != nil || got != want {
			s.t.Errorf("VersionOf = %d, %v; want %d", got, err, want)
		}
	}
	first := s.wrap()
	wantVersion(first, 1)
	_, err := versioned.VersionOf(s.t.Context(), s.newKey(), first.Ciphertext, s.aad)
	s.failed("VersionOf", s.key, nil, err, providers.ErrBadCiphertext)

	s.Rotate(s.t, s.key)
	wantVersion(s.wrap(), 2)
	if s.HidesOldVersions {
		wantVersion(first, 0)
	} else {
		wantVersion(first, 1)
	}
}
