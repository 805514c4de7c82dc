package tablepolicy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/table"
)

// This file reads tables' metadata from where the daemon does, and from nowhere else.

// A stored table has not been decrypted yet.
type stored struct {
	*table.Fetched
	found *catalog.Found
}

// find fails with [catalog.ErrNoTable] if there is no such table.
func (s *Site) find(ctx context.Context, name string) (stored, error) {
	if s.lake.Catalog == "" {
		path, ok := s.config.Catalog.Tables[name]
		if !ok {
			return stored{}, fmt.Errorf("%w under catalog.tables", catalog.ErrNoTable)
		}
		found, err := catalog.Find(ctx, string(path), s.lake)
		return s.fetch(ctx, found, err)
	}
	session, err := catalog.Connect(ctx, s.lake)
	if err != nil {
		return stored{}, err
	}
	defer session.Close()
	found, err := session.Find(ctx, strings.Split(name, "."))
	return s.fetch(ctx, found, err)
}

// walk calls each for every table, from several goroutines at once, and returns the gaps in their list.
func (s *Site) walk(ctx context.Context, each func(name string, t stored, err error)) ([]catalog.Gap, error) {
	if s.lake.Catalog == "" {
		for _, name := range slices.Sorted(maps.Keys(s.config.Catalog.Tables)) {
			t, err := s.find(ctx, name)
			each(name, t, err)
		}
		return nil, ctx.Err()
	}
	session, err := catalog.Connect(ctx, s.lake)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	listed, gaps, err := session.All(ctx)
	if err != nil {
		return nil, err
	}
	visit := func(ctx context.Context, name catalog.Name, found *catalog.Found, err error) error {
		t, err := s.fetch(ctx, found, err)
		if errors.Is(err, fs.ErrNotExist) {
			// Commits since the listing may have deleted that metadata.json.
			found, err = session.Find(ctx, name)
			t, err = s.fetch(ctx, found, err)
		}
		each(name.String(), t, err)
		return nil
	}
	return gaps, session.FindEach(ctx, listed, visit)
}

// fetch takes the catalog's answer.
func (s *Site) fetch(ctx context.Context, found *catalog.Found, err error) (stored, error) {
	if err != nil {
		return stored{}, err
	}
	files := found.Storage
	if found.Metadata != nil {
		files = sentCopy{files, found.Metadata}
	} else if s.lake.Catalog != "" && len(s.lake.Locations) == 0 {
		return stored{}, errors.New("the catalog has sent no metadata; to have the file read, set catalog.locations")
	}
	fetched, err := table.Fetch(ctx, files, found.MetadataPath, found.Hash)
	return stored{fetched, found}, err
}

// open may ask the daemon for a key. Call it once.
func (t stored) open(ctx context.Context, unwrap table.Unwrap) (*table.Table, error) {
	opened, err := t.Open(ctx, unwrap)
	if err != nil {
		return nil, fmt.Errorf("its schema is encrypted, and takes a daemon that gives this caller the key: %w", err)
	}
	return opened, opened.CheckRecorded(t.found.Hash, t.found.KeyID)
}

// A sentCopy serves a REST catalog's own copy of the metadata in place of the file.
type sentCopy struct {
	lake.Storage
	metadata []byte
}

func (c sentCopy) Open(context.Context, string) (lake.Object, error) {
	return inMemory{bytes.NewReader(c.metadata)}, nil
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }
