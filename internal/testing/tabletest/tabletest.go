// Package tabletest gives tests and benchmarks encrypted Iceberg tables.
//
// [Shared] returns one that Spark wrote, [Golden] one of the Java catalog, and [Write] makes one. All
// are under the master key [KeyID]. [Fixture.Load] opens a table, and
// [Fixture.Args] hands it to keyberg-table.
package tabletest

import (
	"context"
	"crypto/cipher"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/internal/format/keyfile"
	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// KeyID names the master key of the shared tables.
const KeyID = "master-1"

// expectedFile has a table's live rows, one JSON object a line, by id.
const expectedFile = "expected.jsonl"

// A Fixture is a table on disk.
type Fixture struct {
	// Dir is the folder that the table is in, and Location the one that its paths begin with.
	Dir, Location string
	// Metadata is the current metadata.json, below Dir.
	Metadata string
	// Snapshots are ids, oldest first.
	Snapshots []int64
	// Findings are what is wrong with the table.
	Findings []Finding
}

// A Finding names a file below [Fixture.Dir].
type Finding struct {
	Problem, Kind, File string
}

// Shared returns a table of the shared data, which must not be changed. Without
// that data the test is skipped.
func Shared(t testutil.TB, name string) Fixture {
	t.Helper()
	dir := testutil.SharedData(t, "tables")
	index := certtest.Read(t, filepath.Join(dir, "tables.json"))
	var tables []struct {
		Name      string
		Metadata  string `json:"metadata_file"`
		Location  string `json:"original_location"`
		Findings  []Finding
		Snapshots []struct {
			ID int64 `json:"snapshot_id"`
		}
	}
	testutil.Must(t, json.Unmarshal([]byte(index), &tables))
	for _, entry := range tables {
		if entry.Name == name {
			f := Fixture{Dir: filepath.Join(dir, name), Location: entry.Location, Metadata: entry.Metadata,
				Findings: entry.Findings}
			for _, snapshot := range entry.Snapshots {
				f.Snapshots = append(f.Snapshots, snapshot.ID)
			}
			return f
		}
	}
	t.Fatalf("there is no shared table %q", name)
	return Fixture{}
}

// Copy returns the same table in a new folder, where it may be damaged.
func (f Fixture) Copy(t testutil.TB) Fixture {
	t.Helper()
	from := os.DirFS(f.Dir)
	f.Dir = filepath.Join(t.TempDir(), "table")
	testutil.Must(t, os.CopyFS(f.Dir, from))
	return f
}

// MetadataPath is where the current metadata.json is on disk.
func (f Fixture) MetadataPath() string { return filepath.Join(f.Dir, f.Metadata) }

// Local returns where a file is on disk, given its path as the table spells it.
func (f Fixture) Local(path string) string {
	return filepath.Join(f.Dir, strings.TrimPrefix(path, f.Location))
}

// Relocation is the value for --relocate.
func (f Fixture) Relocation() string { return f.Location + "=" + f.Dir }

// Expected returns the live rows as JSON objects, sorted by id.
func (f Fixture) Expected(t testutil.TB) []string {
	t.Helper()
	content := certtest.Read(t, filepath.Join(f.Dir, expectedFile))
	return strings.FieldsFunc(content, func(r rune) bool { return r == '\n' })
}

// Storage has the table's files.
func (f Fixture) Storage(t testutil.TB) lake.Storage {
	t.Helper()
	var opts catalog.Options
	testutil.Must(t, opts.Relocations.Add(f.Relocation()))
	found, err := catalog.Find(t.Context(), f.MetadataPath(), opts)
	testutil.Must(t, err)
	return found.Storage
}

// Load opens the table with [Unwrap], and so needs no daemon.
func (f Fixture) Load(t testutil.TB) *table.Table {
	t.Helper()
	loaded, err := table.Load(t.Context(), f.Storage(t), f.MetadataPath(), Unwrap)
	testutil.Must(t, err)
	return loaded
}

// Args starts a [Daemon], and returns the flags and TABLE for keyberg-table.
func (f Fixture) Args(t testing.TB) []string {
	t.Helper()
	return f.ArgsFor(Daemon(t).Addresses[0])
}

// ArgsFor is Args for a daemon that runs already.
func (f Fixture) ArgsFor(address string) []string {
	return []string{"--addr", address, "--relocate", f.Relocation(), f.MetadataPath()}
}

// Daemon starts one whose keyring has the master key.
func Daemon(t testing.TB) *daemontest.Daemon {
	t.Helper()
	d := daemontest.New(t, "")
	_, err := keyfile.Import(d.Path(daemontest.Keyring), KeyID, MasterKey(), false)
	testutil.Must(t, err)
	d.Start()
	return d
}

// MasterKey returns the bytes 0 to 31.
func MasterKey() []byte {
	key := make([]byte, 32)
	for i := range key {
		key[i] = byte(i)
	}
	return key
}

// Unwrap does what a daemon with the master key would.
func Unwrap(_ context.Context, keyID string, wrapped []byte) ([]byte, error) {
	if keyID != KeyID {
		return nil, errors.New("there is no such master key")
	}
	key, err := gcm(MasterKey()).Open(nil, nil, wrapped, nil)
	if err != nil {
		return nil, fault.BadCiphertext
	}
	return key, nil
}

// gcm puts the nonce before the ciphertext. It panics unless key is an AES key.
func gcm(key []byte) cipher.AEAD { return testutil.Value(secret.GCM(key)) }

// Files returns each file that a snapshot leads to, once, and before those below it.
func (f Fixture) Files(t testutil.TB) (files []table.File) {
	t.Helper()
	loaded := f.Load(t)
	seen := map[string]bool{}
	add := func(file table.File) {
		if !seen[file.Path] {
			seen[file.Path] = true
			files = append(files, file)
		}
	}
	for _, snapshot := range loaded.Snapshots() {
		list, err := loaded.ManifestList(t.Context(), &snapshot)
		testutil.Must(t, err)
		add(list)
		manifests, err := loaded.Manifests(t.Context(), list)
		testutil.Must(t, err)
		for _, manifest := range manifests {
			add(manifest.File)
			for _, entry := range testutil.Value(loaded.Entries(t.Context(), manifest)) {
				add(entry.File)
			}
		}
	}
	return files
}
