package table

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/base/text"
	"github.com/keyberg/keyberg/internal/format/javajson"
	"github.com/keyberg/keyberg/internal/format/tablefile"
	"github.com/keyberg/keyberg/internal/lake"
)

// EncryptMetadataProperty asks the encrypting catalog to encrypt a table's metadata.json.
const EncryptMetadataProperty = "keyberg.encrypt-metadata"

// Load reads and parses the metadata.json at path. It calls unwrap only if that file is encrypted.
func Load(ctx context.Context, storage lake.Storage, path string, unwrap Unwrap) (*Table, error) {
	return LoadRecorded(ctx, storage, path, nil, unwrap)
}

// LoadRecorded is [Load] for a table of which a catalog may have recorded a hash. The caller
// must still call [Table.CheckRecorded] or [Table.HasHash].
//
// Hive's hash is of the metadata as Java would write it, which a registered file need not be. If that
// spelling has the hash, it is parsed in the file's stead, so that nothing outside the hash is read.
func LoadRecorded(ctx context.Context, storage lake.Storage, path string, hash []byte, unwrap Unwrap) (*Table, error) {
	fetched, err := Fetch(ctx, storage, path, hash)
	if err != nil {
		return nil, err
	}
	return fetched.Open(ctx, unwrap)
}

// A Fetched is a metadata.json for which no key has been asked yet.
type Fetched struct {
	// KeyID is the master key's. It is the only one that [Fetched.Open] and its table will ask for.
	KeyID string

	table *Table
	hash  []byte
	// encrypted is nil for a plaintext file, which is parsed already.
	encrypted *tablefile.File
}

// Fetch is the first half of [LoadRecorded], for a caller that must decide on the master key before it is used.
func Fetch(ctx context.Context, storage lake.Storage, path string, hash []byte) (*Fetched, error) {
	t := &Table{Path: path, storage: storage, keys: map[string]icetable.EncryptionKey{}, listKeys: map[int64]string{}}
	stored, err := t.readMetadata(ctx)
	if err != nil {
		return nil, err
	}
	if tablefile.KindOf(stored) != "" {
		encrypted, err := t.File().parse(stored)
		if err != nil {
			return nil, err
		}
		return &Fetched{KeyID: encrypted.MasterKeyID(), table: t, hash: hash, encrypted: encrypted}, nil
	}
	if err := t.load(stored, hash); err != nil {
		return nil, err
	}
	// So whoever sees the property on a table knows that its metadata is authentic.
	if strings.EqualFold(t.Properties()[EncryptMetadataProperty], "true") {
		return nil, t.File().Fault(Plaintext, "it is not encrypted, though it has the property %s",
			EncryptMetadataProperty)
	}
	return &Fetched{KeyID: t.KeyID, table: t}, nil
}

// Open is the second half of [LoadRecorded]. Call it once.
func (f *Fetched) Open(ctx context.Context, unwrap Unwrap) (*Table, error) {
	t := f.table
	t.unwrap = unwrap
	if f.encrypted == nil {
		return t, nil
	}
	t.KeyID = f.KeyID
	keks := keksOf(f.encrypted.Header)
	content, err := t.decrypt(ctx, t.File(), f.encrypted, keks)
	if err != nil {
		return nil, err
	}
	if err := t.load(content, f.hash); err != nil {
		return nil, err
	}
	if member := t.disagreement(f.encrypted.Header, keks); member != "" {
		return nil, t.File().Fault(Invalid, "its header and its content disagree on %s", member)
	}
	t.MetadataKEK = f.encrypted.KEKID
	return t, nil
}

// File returns the table's metadata.json.
func (t *Table) File() File { return File{Kind: MetadataFile, Path: t.Path} }

// MetadataFolder returns where the table's writers put its manifests and metadata.json, with no slash at the end.
func (t *Table) MetadataFolder() string {
	if folder := t.Properties()["write.metadata.path"]; folder != "" {
		return strings.TrimRight(folder, "/")
	}
	return strings.TrimRight(t.Location(), "/") + "/metadata"
}

func (t *Table) readMetadata(ctx context.Context) ([]byte, error) {
	object, err := t.storage.Open(ctx, t.Path)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	if size := object.Size(); size > lake.MaxMetadataSize {
		return nil, fmt.Errorf("read %s: it has %d bytes, and the limit is %d", t.Path, size, lake.MaxMetadataSize)
	}
	stored := make([]byte, object.Size())
	if err := ReadFull(object, stored, 0); err != nil {
		return nil, fmt.Errorf("read %s: %w", t.Path, err)
	}
	return stored, nil
}

// load takes a metadata.json as Iceberg wrote it.
func (t *Table) load(content, hash []byte) error {
	content, err := unzip(content)
	if err != nil {
		return fmt.Errorf("read %s: %w", t.Path, err)
	}
	t.Hash = sha256.Sum256(content)
	t.parsedHash = t.Hash
	content, err = text.Read(bytes.NewReader(content), lake.MaxMetadataSize)
	if err != nil {
		return fmt.Errorf("%s: %w", t.Path, err)
	}
	if len(hash) > 0 && !t.HasHash(hash) {
		respelled := javajson.Metadata(content)
		if sum := sha256.Sum256(respelled); bytes.Equal(hash, sum[:]) {
			content = respelled
			t.parsedHash = sum
		}
	}
	if err := t.parse(content); err != nil {
		return fmt.Errorf("%s: %w", t.Path, err)
	}
	return nil
}

// GzipMagic begins a compressed metadata.json.
const GzipMagic = "\x1f\x8b"

func unzip(content []byte) ([]byte, error) {
	if !bytes.HasPrefix(content, []byte(GzipMagic)) {
		return content, nil
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(unzipped, lake.MaxMetadataSize+1))
}
