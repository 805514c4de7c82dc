package keyring

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/keyberg/keyberg/internal/keyfile"
)

// file follows a keyring on disk.
type file struct {
	path string

	mu   sync.Mutex // guards the fields below; a Ring itself is never changed
	ring *keyfile.Ring
	info fs.FileInfo // of the file that ring came from
}

// current returns what the file holds now.
func (f *file) current() (*keyfile.Ring, error) {
	f.mu.Lock()
	defer f.mu.Unlock()

	// Stat comes before Load, so an edit between the two costs one more Load
	// and is not missed.
	info, err := os.Stat(f.path)
	if err == nil && f.ring != nil && unchanged(f.info, info) {
		return f.ring, nil
	}
	f.ring, f.info = nil, info
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read keyring: %w; check the path, restore the file, or start a new one with: keyberg keyring create NAME --keyring %s", err, f.path)
	}
	if err != nil {
		return nil, fmt.Errorf("read keyring: %w", err)
	}
	f.ring, err = keyfile.Load(f.path)
	return f.ring, err
}

// unchanged does not rest on the time alone, which is coarse, or on the inode,
// which is reused: every edit also makes the file longer.
func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}
