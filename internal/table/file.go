package table

import (
	"context"
	"errors"
	"io/fs"

	"github.com/keyberg/keyberg/internal/format/ags1"
	"github.com/keyberg/keyberg/internal/lake"
)

// A Kind is a file's part in its table. These names are in reports, and so never change.
type Kind string

// The kinds.
const (
	MetadataFile    Kind = "metadata"
	ManifestList    Kind = "manifest-list"
	ManifestFile    Kind = "manifest"
	Data            Kind = "data"
	PositionDeletes Kind = "position-deletes"
	EqualityDeletes Kind = "equality-deletes"
	DeletionVector  Kind = "deletion-vector"
	Statistics      Kind = "statistics"
	// Orphan is a file in the table's folders that its metadata does not name.
	Orphan Kind = "orphan"
)

// The formats, as [File.Format] spells them.
const (
	Avro    = "avro"
	Parquet = "parquet"
	Puffin  = "puffin"
)

// ParquetMagic begins and ends an encrypted Parquet file.
const ParquetMagic = "PARE"

// A File is a file as its manifest, its manifest list or the metadata records it.
type File struct {
	Kind Kind
	// Path is as the table spells it, and Format is in lower case.
	Path, Format string
	// Size is as stored, and zero if nothing records it.
	Size int64
	// Key is nil for a file that should be in plaintext.
	Key *Key
}

// Open returns a file as it is stored, once its size and first bytes are as they should be.
func (t *Table) Open(ctx context.Context, f File) (lake.Object, error) {
	object, err := t.OpenStored(ctx, f)
	if err != nil {
		return nil, err
	}
	if err := f.check(object); err != nil {
		return nil, errors.Join(err, object.Close())
	}
	return object, nil
}

// OpenStored returns whatever is stored at a file's path.
func (t *Table) OpenStored(ctx context.Context, f File) (lake.Object, error) {
	object, err := t.storage.Open(ctx, f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, f.Fault(Missing, "it is not in storage")
	} else if err != nil {
		return nil, f.Failed(err)
	}
	return object, nil
}

// Storage returns where the table's files are.
func (t *Table) Storage() lake.Storage { return t.storage }

// IsPlainMagic reports whether these four bytes begin a Parquet, Avro or Puffin file in plaintext.
func IsPlainMagic(magic string) bool { return magic == "PAR1" || magic == "Obj\x01" || magic == "PFA1" }

func (f File) check(object lake.Object) error {
	start := make([]byte, min(4, object.Size()))
	if err := ReadFull(object, start, 0); err != nil {
		return f.Failed(err)
	}
	want := ags1.Magic
	if f.Format == Parquet {
		want = ParquetMagic
	}
	switch magic, size := string(start), object.Size(); {
	case f.Key == nil && (magic == ags1.Magic || magic == ParquetMagic):
		return f.Fault(KeyMissing, "it is encrypted, and the table has no key for it")
	case f.Key != nil && IsPlainMagic(magic):
		return f.Fault(Changed, "it has been swapped for a file in plaintext")
	case f.Key == nil && (size < f.Size || size == 0):
		return f.Fault(Cut, "it has only %d bytes, and the table says %d", size, f.Size)
	case f.Key == nil && f.Size > 0 && size > f.Size:
		return f.Fault(Invalid, "it has %d bytes, and the table says %d", size, f.Size)
	case size < f.Size || size == 0:
		return f.Fault(Cut, "it has only %d bytes, and the table says %d: it was cut, or swapped for another",
			size, f.Size)
	case f.Size > 0 && size > f.Size:
		return f.Fault(Changed, "it has %d bytes, and the table says %d: it was extended, or swapped for another",
			size, f.Size)
	case f.Key != nil && f.Key.Length > 0 && size != f.Key.Length:
		return f.Fault(Changed, "it has %d bytes, and its key is for %d", size, f.Key.Length)
	case f.Key != nil && magic != want:
		return f.Fault(Changed, "it does not begin with %q", want)
	}
	return nil
}
