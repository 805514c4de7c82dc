// Package keyfile reads and edits the keyring: one JSON file of named AES keys
// and their versions. docs/providers/keyring.md specifies it.
//
// [Load] reads it, and needs no lock because the file is only ever replaced
// whole. [Create], [Rotate] and [Import] each add one version; nothing here
// removes or changes one.
package keyfile

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/keyberg/keyberg/internal/secret"
	"github.com/keyberg/keyberg/internal/text"
)

// A Ring is the content of a keyring file.
type Ring struct {
	Keys []Key // in the file's order
}

// A Key is a named master key.
type Key struct {
	Name     string
	Versions []Version // oldest first, and never empty
}

// A Version is one AES key.
type Version struct {
	Number  int
	Created time.Time
	Key     secret.Bytes // 16, 24 or 32 bytes
}

// Load reads the keyring at path. A missing file is an error that matches
// [os.ErrNotExist].
func Load(path string) (*Ring, error) {
	// Opening a FIFO would wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("keyring %s is not a regular file", path)
	}
	data, err := text.ReadFile(path, maxSize)
	if err != nil {
		return nil, fmt.Errorf("read keyring: %w", err)
	}
	defer clear(data)
	ring, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("keyring %s: %w", path, err)
	}
	return ring, nil
}

// Find returns the named key, or nil.
func (r *Ring) Find(name string) *Key {
	if i := slices.IndexFunc(r.Keys, func(k Key) bool { return k.Name == name }); i >= 0 {
		return &r.Keys[i]
	}
	return nil
}

// Newest returns the version that wraps.
func (k *Key) Newest() Version { return k.Versions[len(k.Versions)-1] }

func checkLength(key []byte) error {
	if n := len(key); n != 16 && n != 24 && n != 32 {
		return fmt.Errorf("the key has %d bytes, and AES takes 16, 24 or 32", n)
	}
	return nil
}
