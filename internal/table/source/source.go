// Package source finds a table's metadata, and opens its files wherever they are.
package source

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/keyberg/keyberg/internal/table"
)

// Options say where to look.
type Options struct {
	relocations [][2]string
}

// AddRelocation takes OLD=NEW.
func (o *Options) AddRelocation(text string) error {
	from, to, _ := strings.Cut(text, "=")
	if from == "" || to == "" {
		return errors.New("write it as OLD=NEW")
	}
	o.relocations = append(o.relocations, [2]string{from, to})
	return nil
}

// Found is where a table is.
type Found struct {
	Storage      table.Storage
	MetadataPath string
	// Hash is the SHA-256 of the metadata by the catalog's word, and KeyID the master
	// key. Each is empty if the catalog has none, or there is no catalog.
	Hash  []byte
	KeyID string
}

// Find takes the path or URL of a metadata.json, or a name in a catalog.
func Find(_ context.Context, name string, opts Options) (*Found, error) {
	return &Found{Storage: local(opts.relocations), MetadataPath: name}, nil
}

type local [][2]string

func (l local) Open(_ context.Context, path string) (table.Object, error) {
	path = strings.TrimPrefix(path, "file:")
	for _, r := range l {
		if rest, ok := strings.CutPrefix(path, strings.TrimPrefix(r[0], "file:")); ok {
			path = r[1] + rest
			break
		}
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return localFile{f, info.Size()}, nil
}

type localFile struct {
	*os.File
	size int64
}

func (f localFile) Size() int64 { return f.size }
