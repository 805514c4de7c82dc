package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/format/tablefile"
	"github.com/keyberg/keyberg/internal/lake"
)

// This file opens what the encrypting catalog encrypts and Iceberg does not: metadata.json and statistics.

// HeaderOf returns a file's header, which is not authenticated, or nil if the file is not of that format.
func (t *Table) HeaderOf(ctx context.Context, f File) (*tablefile.Header, error) {
	object, err := t.OpenStored(ctx, f)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	if has, err := HasHeader(object); err != nil {
		return nil, f.Failed(err)
	} else if !has {
		return nil, nil
	}
	header, err := tablefile.ReadHeader(io.NewSectionReader(object, 0, object.Size()))
	if err != nil {
		return nil, f.faultOfFormat(err)
	}
	return header, nil
}

// HasHeader reports whether a stored file begins as those of package tablefile do.
func HasHeader(object lake.Object) (bool, error) {
	start := make([]byte, min(int64(tablefile.MagicSize), object.Size()))
	err := ReadFull(object, start, 0)
	return tablefile.KindOf(start) != "", err
}

// DecryptStatistics authenticates a stored statistics file that has a header. The caller must still
// check that the header's name and UUID are the ones that it expects.
func (t *Table) DecryptStatistics(ctx context.Context, f File, object lake.Object) (*tablefile.Header, []byte, error) {
	if object.Size() > int64(tablefile.MaxSize) {
		return nil, nil, f.Fault(Invalid, "it has %d bytes, which is more than its format allows", object.Size())
	}
	stored := make([]byte, object.Size())
	if err := ReadFull(object, stored, 0); err != nil {
		return nil, nil, f.Failed(err)
	}
	encrypted, err := f.parse(stored)
	if err != nil {
		return nil, nil, err
	}
	content, err := t.decrypt(ctx, f, encrypted, t.keys)
	return encrypted.Header, content, err
}

func (f File) parse(stored []byte) (*tablefile.File, error) {
	encrypted, err := tablefile.Parse(stored)
	if err != nil {
		return nil, f.faultOfFormat(err)
	}
	if (encrypted.Kind == tablefile.Metadata) != (f.Kind == MetadataFile) {
		return nil, f.Fault(Invalid, "it begins with %s, which is for another kind of file", encrypted.Kind)
	}
	return encrypted, nil
}

func (t *Table) decrypt(
	ctx context.Context, f File, encrypted *tablefile.File, keys map[string]icetable.EncryptionKey,
) ([]byte, error) {
	kek, found := keys[encrypted.KEKID]
	if !found {
		return nil, f.Fault(KeyMissing, "its key-encryption key %q is not among the table's encryption-keys",
			encrypted.KEKID)
	}
	aead, err := t.kekFor(ctx, f, kek)
	if err != nil {
		return nil, f.Failed(err)
	}
	content, err := encrypted.Open(aead)
	if err != nil {
		return nil, f.faultOfFormat(err)
	}
	return content, nil
}

// faultOfFormat takes an error of package tablefile. A version that is not known is no certain fault.
func (f File) faultOfFormat(err error) error {
	switch {
	case errors.Is(err, tablefile.ErrChanged):
		return f.Fault(Changed, "%v", err)
	case errors.Is(err, tablefile.ErrCut):
		return f.Fault(Cut, "%v", err)
	case errors.Is(err, tablefile.ErrDamaged):
		return f.Fault(Invalid, "%v", err)
	}
	return f.Failed(err)
}

func keksOf(header *tablefile.Header) map[string]icetable.EncryptionKey {
	keks := map[string]icetable.EncryptionKey{}
	for _, key := range header.Keys {
		keks[key.ID] = icetable.EncryptionKey{
			KeyID: key.ID, EncryptedKeyMetadata: key.Wrapped, EncryptedByID: &key.EncryptedByID,
			Properties: key.Properties,
		}
	}
	return keks
}

// disagreement names what the header of metadata.json says otherwise than its content, or returns nothing.
// A scan is authorized on the header's key id, and an inventory lists the header's keys.
func (t *Table) disagreement(header *tablefile.Header, keks map[string]icetable.EncryptionKey) string {
	if !strings.EqualFold(header.TableUUID, t.TableUUID().String()) {
		return "table-uuid"
	}
	if header.MasterKeyID() != t.KeyID {
		return "encryption.key-id"
	}
	for id, key := range t.keys {
		if _, inHeader := keks[id]; !inHeader && key.Properties[TimestampProperty] != "" {
			return fmt.Sprintf("the key %q", id)
		}
	}
	for id, kek := range keks {
		if !reflect.DeepEqual(kek, t.keys[id]) {
			return fmt.Sprintf("the key %q", id)
		}
	}
	return ""
}
