package state

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keyberg/keyberg/internal/gate/holders"
	"github.com/keyberg/keyberg/internal/testing/pgtest"
)

type store interface {
	holders.Store
	io.Closer
}

var (
	quiet  = slog.New(slog.DiscardHandler)
	digest = holders.DigestOf([]byte("dummy")).String()
	noon   = time.Date(2026, 1, 2, 12, 0, 0, 123456789, time.UTC)
)

func held(table string) holders.Fact {
	return holders.Fact{Kind: holders.Held, Digest: digest, Name: table, KeyID: "sales", Fingerprint: "0123abcd"}
}

func deleted(fact holders.Fact) holders.Fact {
	return holders.Fact{Kind: fact.Kind, Digest: fact.Digest, Name: fact.Name, Deleted: true}
}

func policies(name string, document []byte) holders.Fact {
	return holders.Fact{Kind: holders.PolicyVersion, Name: name, At: noon, Document: document}
}

func everyKind() []holders.Fact {
	return []holders.Fact{
		held("sales.orders"),
		{Kind: holders.Frozen, Digest: digest, Name: "sales.orders", Policies: "p1"},
		{Kind: holders.Renamed, Digest: digest, Name: "sales.orders", At: noon},
		{Kind: holders.Dropped, Digest: digest, Name: "sales.orders"},
		{Kind: holders.Dismissed, Digest: digest, Name: "sales.orders"},
		{Kind: holders.Settled, Digest: digest},
		{Kind: holders.Copied, Digest: digest},
		{Kind: holders.Released, Digest: digest},
		{Kind: holders.Blob, Digest: digest, Name: "YmxvYg"},
		{Kind: holders.Wrapped, Digest: digest, Name: "ana", At: noon},
		policies("p1", nil),
		{Kind: holders.Pass, At: noon, Policies: "p1"},
	}
}

func put(t *testing.T, s store, facts ...holders.Fact) {
	t.Helper()
	if err := s.Put(t.Context(), facts); err != nil {
		t.Fatal(err)
	}
}

func wantChanges(t *testing.T, s store, want ...holders.Fact) {
	t.Helper()
	got, err := s.Changes(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	order := func(a, b holders.Fact) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) }
	got = slices.SortedFunc(slices.Values(got), order)
	want = slices.SortedFunc(slices.Values(want), order)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("changes:\n%.2000v\nwant:\n%.2000v", got, want)
	}
}

func wantDocument(t *testing.T, s store, name string, want []byte) {
	t.Helper()
	got, err := s.Document(t.Context(), name)
	if (err != nil) != (want == nil) || !bytes.Equal(got, want) {
		t.Fatalf("document %s has %d bytes and the error %v, want %d bytes", name, len(got), err, len(want))
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("error %v, want one with %q", err, part)
	}
}

// testStore runs what both stores must do. Each call of fresh gives a way to open a new, empty one.
func testStore(t *testing.T, fresh func(*testing.T) func() store) {
	run := func(name string, test func(t *testing.T, s store, restart func() store)) {
		t.Run(name, func(t *testing.T) {
			open := fresh(t)
			s := open()
			wantChanges(t, s)
			test(t, s, func() store {
				if err := s.Close(); err != nil {
					t.Fatal(err)
				}
				s = open()
				return s
			})
		})
	}
	run("every kind outlasts a restart, and is reported once", func(t *testing.T, s store, restart func() store) {
		put(t, s, everyKind()...)
		put(t, s)
		wantChanges(t, s)
		s = restart()
		wantChanges(t, s, everyKind()...)
		wantChanges(t, s)
	})
	run("the later fact wins", func(t *testing.T, s store, restart func() store) {
		moved := held("a.a")
		moved.KeyID = "other"
		put(t, s, held("a.a"), moved, held("a.b"), deleted(held("a.b")), deleted(held("a.c")), held("a.d"))
		put(t, s, held("a.c"), deleted(held("a.d")))
		wantChanges(t, restart(), moved, held("a.c"))
	})
	run("any name can be stored", func(t *testing.T, s store, restart func() store) {
		facts := []holders.Fact{held("a.\x00\n'\" é表"), held(strings.Repeat(digest, 20_000)), held("")}
		put(t, s, facts...)
		put(t, s, held("a.\xff"), held("b.\xff"), deleted(held("b.\xff")))
		wantChanges(t, restart(), append(facts, held("a.\uFFFD"))...)
	})
	run("documents come only when asked for", func(t *testing.T, s store, restart func() store) {
		large := bytes.Repeat([]byte{0, 255, '\n'}, 500_000)
		put(t, s, policies("p1", large), policies("p2", []byte("old")), policies("p3", []byte("x")))
		put(t, s, policies("p2", []byte("new")), deleted(policies("p3", nil)))
		for range 2 {
			wantDocument(t, s, "p1", large)
			wantDocument(t, s, "p2", []byte("new"))
			wantDocument(t, s, "p3", nil)
			wantDocument(t, s, "p4", nil)
			s = restart()
		}
		wantChanges(t, s, policies("p1", nil), policies("p2", nil))
	})
	run("what could not be read is not written", func(t *testing.T, s store, restart func() store) {
		for want, fact := range map[string]holders.Fact{
			"is not known":   {Kind: "new"},
			"wrong digest":   {Kind: holders.Held, Digest: strings.ToUpper(digest)},
			"has a name":     {Kind: holders.Pass, Name: "x"},
			"has a document": {Kind: holders.Pass, Document: []byte("x")},
		} {
			wantError(t, s.Put(t.Context(), []holders.Fact{held("a.a"), fact}), want)
		}
		wantChanges(t, restart())
	})
	run("a closed store writes nothing", func(t *testing.T, s store, restart func() store) {
		restart()
		wantError(t, s.Put(t.Context(), everyKind()), "closed")
	})
}

func fileAt(t *testing.T, path string) *File {
	t.Helper()
	f, err := OpenFile(path, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func TestFile(t *testing.T) {
	testStore(t, func(t *testing.T) func() store {
		path := filepath.Join(t.TempDir(), "state")
		return func() store { return fileAt(t, path) }
	})
}

func TestFileIsPrivateLockedAndCompacted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	f := fileAt(t, path)
	put(t, f, held("a.a"), policies("kept", []byte("kept")))
	for i := range 30 {
		put(t, f, policies("p", bytes.Repeat([]byte{byte(i)}, 100_000)))
	}
	wantDocument(t, f, "kept", []byte("kept"))
	info, err := os.Stat(path)
	if err != nil || info.Mode() != 0o600 || info.Size() > 2*minGrowth {
		t.Fatalf("the file is %+v, %v", info, err)
	}
	_, err = OpenFile(path, quiet)
	wantError(t, err, "another daemon")

	// A file that is removed under the daemon comes back with the next write.
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	put(t, f, held("a.b"))
	_ = f.Close()
	wantChanges(t, fileAt(t, path), held("a.a"), held("a.b"), policies("kept", nil), policies("p", nil))
}

func journalOf(facts ...holders.Fact) []byte {
	journal := []byte(header)
	for _, fact := range facts {
		_, text, _ := encode(fact)
		journal = append(journal, formatLine(text)...)
	}
	return journal
}

func fileWith(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFileDropsATornRecord(t *testing.T) {
	whole := journalOf(held("a.a"), held("a.torn_and_long"))
	first := len(journalOf(held("a.a")))
	for _, torn := range [][]byte{
		whole[:first+1], whole[:len(whole)-1], slices.Concat(whole[:first+20], make([]byte, 4096)),
	} {
		path := fileWith(t, torn)
		f := fileAt(t, path)
		wantChanges(t, f, held("a.a"))
		put(t, f, held("a.b"))
		_ = f.Close()
		wantChanges(t, fileAt(t, path), held("a.a"), held("a.b"))
	}
}

func TestFileRefusesDamage(t *testing.T) {
	whole := journalOf(held("a.a"), held("a.b"))
	for i := range len(whole) * 8 {
		damaged := slices.Clone(whole)
		damaged[i/8] ^= 1 << (i % 8)
		if _, _, err := readJournal(bytes.NewReader(damaged)); err == nil {
			t.Fatalf("a flip of bit %d went unseen", i)
		}
	}
	for content, want := range map[string]string{
		"":                        "another kind of file",
		"listen: []\n":            "another kind of file",
		magic + "2\n":             "run a newer keyberg",
		string(whole) + "stray\n": "line 4 is damaged: its checksum does not match; restore it",
		header + string(formatLine([]byte(`{"kind":"pass","new":1}`))): "unknown field",
	} {
		path := fileWith(t, []byte(content))
		_, err := OpenFile(path, quiet)
		wantError(t, err, want)
		if after, _ := os.ReadFile(path); string(after) != content {
			t.Errorf("the file %q was changed", content)
		}
	}
}

func postgresAt(t *testing.T, url string) *Postgres {
	t.Helper()
	p, err := OpenPostgres(PostgresOptions{URL: url}, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func TestPostgres(t *testing.T) {
	server := pgtest.Start(t)
	empty := func() { server.Exec("DROP TABLE IF EXISTS keyberg_index_state, keyberg_index_facts") }
	testStore(t, func(t *testing.T) func() store {
		empty()
		return func() store { return postgresAt(t, server.URL) }
	})
	run := func(name string, test func(t *testing.T, a, b *Postgres)) {
		t.Run(name, func(t *testing.T) {
			empty()
			test(t, postgresAt(t, server.URL), postgresAt(t, server.URL))
		})
	}
	run("a replica sees writes and deletions", func(t *testing.T, a, b *Postgres) {
		put(t, a, held("a.a"), held("a.b"))
		wantChanges(t, b, held("a.a"), held("a.b"))
		put(t, a, deleted(held("a.a")), policies("p1", []byte("x")))
		put(t, b, held("a.c"))
		wantChanges(t, b, deleted(held("a.a")), policies("p1", nil))
		wantDocument(t, b, "p1", []byte("x"))
	})
	run("no commit is missed among writers that start together", func(t *testing.T, a, _ *Postgres) {
		const writers, each = 4, 25
		var group sync.WaitGroup
		for w := range writers {
			writer := postgresAt(t, server.URL)
			group.Go(func() {
				for i := range each {
					if err := writer.Put(t.Context(), []holders.Fact{held(fmt.Sprint(w, ".", i))}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		done := make(chan struct{})
		go func() { group.Wait(); close(done) }()
		seen := 0
		for last := false; !last; {
			select {
			case <-done:
				last = true
			default:
			}
			facts, err := a.Changes(t.Context())
			if err != nil {
				t.Error(err)
			}
			seen += len(facts)
		}
		if seen != writers*each {
			t.Errorf("saw %d facts of %d", seen, writers*each)
		}
	})
	run("writes after a restore are seen", func(t *testing.T, a, b *Postgres) {
		put(t, a, held("a.a"))
		wantChanges(t, b, held("a.a"))
		server.Exec("UPDATE keyberg_index_state SET revision = 0; DELETE FROM keyberg_index_facts")
		put(t, a, held("a.b"))
		wantChanges(t, b, held("a.b"))
	})
	run("only old deletions of wrappers are purged", func(t *testing.T, a, _ *Postgres) {
		put(t, a, deleted(held("a.a")), deleted(holders.Fact{Kind: holders.Wrapped, Digest: digest, Name: "ana"}))
		server.Exec("UPDATE keyberg_index_facts SET revision = 1")
		put(t, a)
		if kinds := server.Strings("SELECT kind FROM keyberg_index_facts"); !slices.Equal(kinds, []string{"held"}) {
			t.Errorf("the rows are %q", kinds)
		}
	})
	for want, damage := range map[string]string{
		"run a newer keyberg": "UPDATE keyberg_index_state SET format = 2",
		"has lost its row":    "DELETE FROM keyberg_index_state",
		"has another id":      "UPDATE keyberg_index_facts SET fact = replace(fact, 'a.a', 'a.b')",
		"is damaged":          "UPDATE keyberg_index_facts SET fact = '{'",
	} {
		run("the index does not open: "+want, func(t *testing.T, a, b *Postgres) {
			put(t, a, held("a.a"))
			server.Exec(damage)
			_, err := holders.Open(t.Context(), holders.Options{Store: b, Logger: quiet})
			wantError(t, err, want)
		})
	}
	run("a wrong password stops the start", func(t *testing.T, _, _ *Postgres) {
		wrong := postgresAt(t, strings.Replace(server.URL, pgtest.Password, "dummy-wrong", 1))
		_, err := holders.Open(t.Context(), holders.Options{Store: wrong, Logger: quiet})
		wantError(t, err, "password authentication failed")
	})
	run("a database that is down does not", func(t *testing.T, a, b *Postgres) {
		put(t, a, held("a.a"))
		server.Stop()
		index, err := holders.Open(t.Context(), holders.Options{Store: b, Logger: quiet})
		if err != nil || !index.HasFailed() || !index.IsStale() {
			t.Errorf("the index is not waiting for the store: %v", err)
		}
		if err := a.Put(t.Context(), nil); !errors.Is(err, holders.ErrStoreDown) {
			t.Errorf("a write gave %v", err)
		}
		server.Start()
		put(t, a, held("a.b"))
		wantChanges(t, b, held("a.a"), held("a.b"))
	})
}

// The file was written by the first version that had a state, and must never be written anew.
func TestGoldenFile(t *testing.T) {
	golden, err := os.ReadFile("testdata/v1.state")
	if err != nil {
		t.Fatal(err)
	}
	f := fileAt(t, fileWith(t, golden))
	wantChanges(t, f, everyKind()...)
	wantDocument(t, f, "p1", []byte("a document"))
}

func FuzzJournal(f *testing.F) {
	for _, fact := range append(everyKind(), deleted(held("a.a")), policies("p", []byte("x"))) {
		_, text, _ := encode(fact)
		f.Add(text, formatLine(text))
	}
	f.Fuzz(func(t *testing.T, text, rest []byte) {
		// The first line gets a right checksum, which the fuzzer would never find.
		journal := slices.Concat([]byte(header), formatLine(text), rest)
		entries, end, err := readJournal(bytes.NewReader(journal))
		if err != nil {
			return
		}
		if bytes.Contains(journal[end:], []byte("\n")) {
			t.Fatal("a whole line was dropped")
		}
		compacted := []byte(header)
		for _, e := range entries {
			compacted = append(compacted, journal[e.offset:][:e.length]...)
		}
		again, _, err := readJournal(bytes.NewReader(compacted))
		same := func(a, b entry) bool { return reflect.DeepEqual(a.Fact, b.Fact) }
		if err != nil || !slices.EqualFunc(entries, again, same) {
			t.Fatalf("compacting turns %v into %v, %v", entries, again, err)
		}
	})
}
