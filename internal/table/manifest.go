package table

import (
	"bufio"
	"context"
	"io"
	"strings"

	"github.com/apache/iceberg-go"
)

// A Manifest is a row of a manifest list.
type Manifest struct {
	File
	Row iceberg.ManifestFile
}

// An Entry is a row of a manifest. Several deletion vectors can share one file.
type Entry struct {
	File
	Row iceberg.ManifestEntry
}

// Manifests reads a manifest list.
func (t *Table) Manifests(ctx context.Context, list File) (manifests []Manifest, err error) {
	rows, err := parseAvro(ctx, t, list, iceberg.ReadManifestList)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		f := File{Kind: ManifestFile, Path: row.FilePath(), Format: Avro, Size: row.Length()}
		f, err := f.withKey(row.KeyMetadata())
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, Manifest{f, row})
	}
	return manifests, nil
}

// Entries reads a manifest's rows, the deleted ones too. With an error it returns those before it.
func (t *Table) Entries(ctx context.Context, m Manifest) (entries []Entry, err error) {
	rows, err := parseAvro(ctx, t, m.File, func(r io.Reader) ([]iceberg.ManifestEntry, error) {
		renamed, err := withPlainNames(r)
		if err != nil {
			return nil, err
		}
		return iceberg.ReadManifest(m.Row, renamed, false)
	})
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		f, err := fileOf(row.DataFile())
		if err != nil {
			return entries, err
		}
		entries = append(entries, Entry{f, row})
	}
	return entries, nil
}

func fileOf(d iceberg.DataFile) (File, error) {
	f := File{Kind: Data, Path: d.FilePath(), Format: strings.ToLower(string(d.FileFormat())), Size: d.FileSizeBytes()}
	switch content := d.ContentType(); {
	case content == iceberg.EntryContentEqDeletes:
		f.Kind = EqualityDeletes
	case content == iceberg.EntryContentPosDeletes && f.Format == Puffin:
		f.Kind = DeletionVector
	case content == iceberg.EntryContentPosDeletes:
		f.Kind = PositionDeletes
	}
	return f.withKey(d.KeyMetadata())
}

// parseAvro gives parse a file's plaintext, and sees that all of it is read.
func parseAvro[T any](ctx context.Context, t *Table, f File, parse func(io.Reader) ([]T, error)) ([]T, error) {
	object, err := t.OpenStream(ctx, f)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	content := Watch(io.NewSectionReader(object, 0, object.Size()))
	rows, err := Recovered(func() ([]T, error) {
		unpacked, err := WithoutBzip2(bufio.NewReaderSize(content, 64<<10))
		if err != nil {
			return nil, err
		}
		return parse(unpacked)
	})
	_, _ = io.Copy(io.Discard, content) // a failure stays in content.err
	switch {
	case content.err != nil:
		return nil, f.Failed(content.err)
	case err != nil && f.Key == nil:
		return nil, f.Fault(Invalid, "it is not encrypted, and does not parse: %v", err)
	case err != nil:
		// The file is authentic, so its writer made it this way.
		return nil, f.Failed(err)
	}
	return rows, nil
}

// A WatchedReader keeps its failure, which a parser might reword or take for the end.
type WatchedReader struct {
	r   io.Reader
	err error
}

// Watch returns a reader of r.
func Watch(r io.Reader) *WatchedReader { return &WatchedReader{r: r} }

// Err returns the first failure to read, or nil.
func (w *WatchedReader) Err() error { return w.err }

func (w *WatchedReader) Read(p []byte) (n int, err error) {
	if w.err != nil {
		return 0, w.err
	}
	if n, err = w.r.Read(p); err != io.EOF {
		w.err = err
	}
	return n, err
}
