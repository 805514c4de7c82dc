package table

import (
	"context"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"sync"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/secret"
)

// TimestampProperty says when a key-encryption key was made, in milliseconds.
const TimestampProperty = "KEY_TIMESTAMP"

// KeysOf returns the ids of a snapshot's manifest-list key and of the
// key-encryption key above that. Each is empty if there is none.
func (t *Table) KeysOf(snapshot *icetable.Snapshot) (listKey, kek string) {
	listKey = t.listKeys[snapshot.SnapshotID]
	if by := t.keys[listKey].EncryptedByID; by != nil && listKey != "" {
		kek = *by
	}
	return listKey, kek
}

// A KEK is what the metadata says of a key-encryption key.
type KEK struct {
	ID, MasterKeyID string
	// Created is in milliseconds.
	Created int64
}

// NewestKEK returns the key-encryption key that the encrypting catalog writes under, or the zero value.
func (t *Table) NewestKEK() (newest KEK) {
	for id, key := range t.keys {
		created, err := strconv.ParseInt(key.Properties[TimestampProperty], 10, 64)
		if err != nil || key.EncryptedByID == nil {
			continue
		}
		if newest.ID == "" || created > newest.Created || created == newest.Created && id > newest.ID {
			newest = KEK{ID: id, MasterKeyID: *key.EncryptedByID, Created: created}
		}
	}
	return newest
}

// WrappedKEK returns a key-encryption key as the daemon takes it, or nil if the table has no sound one
// of that id under its master key.
func (t *Table) WrappedKEK(id string) []byte {
	kek := t.keys[id]
	wrapped, err := base64.StdEncoding.DecodeString(kek.EncryptedKeyMetadata)
	if err != nil || len(wrapped) == 0 || kek.EncryptedByID == nil || *kek.EncryptedByID != t.KeyID {
		return nil
	}
	return wrapped
}

// Under returns the table as it would be if its encryption.key-id were keyID.
func (t *Table) Under(keyID string) *Table {
	return &Table{
		Metadata: t.Metadata, Path: t.Path, Hash: t.Hash, parsedHash: t.parsedHash, KeyID: keyID,
		MetadataKEK: t.MetadataKEK, storage: t.storage, unwrap: t.unwrap, keys: t.keys, listKeys: t.listKeys,
	}
}

// ManifestList returns a snapshot's manifest list with its key. Of the steps down
// from a snapshot, only this one may call the daemon. With an error the file still has its path.
func (t *Table) ManifestList(ctx context.Context, snapshot *icetable.Snapshot) (f File, err error) {
	f = File{Kind: ManifestList, Path: snapshot.ManifestList, Format: Avro}
	listKeyID, kekID := t.KeysOf(snapshot)
	switch {
	case f.Path == "":
		return f, fmt.Errorf("snapshot %d has no manifest list, and that early form of a table cannot be read",
			snapshot.SnapshotID)
	case listKeyID == "":
		return f, nil
	case kekID == "":
		return f, f.Fault(KeyMissing, "its key %q is not among the table's encryption-keys", listKeyID)
	}
	above, found := t.keys[kekID]
	if !found {
		return f, f.Fault(KeyMissing, "its key-encryption key %q is not among the table's encryption-keys", kekID)
	}
	aead, err := t.kekFor(ctx, f, above)
	if err != nil {
		return f, err
	}
	timestamp := above.Properties[TimestampProperty]
	// Damaged base64 leaves bytes that fail authentication below.
	sealed, _ := base64.StdEncoding.DecodeString(t.keys[listKeyID].EncryptedKeyMetadata)
	metadata, err := aead.Open(nil, nil, sealed, []byte(timestamp))
	if err != nil || len(metadata) == 0 {
		return f, f.Fault(KeyMissing, "its key %q fails authentication: metadata.json was changed", listKeyID)
	}
	defer clear(metadata)
	return f.withKey(metadata)
}

// kekFor opens the key-encryption key above a file.
func (t *Table) kekFor(ctx context.Context, f File, kek icetable.EncryptionKey) (cipher.AEAD, error) {
	switch {
	case kek.EncryptedByID == nil || *kek.EncryptedByID != t.KeyID || t.KeyID == "":
		return nil, f.Fault(KeyMissing, "its key-encryption key %q is not under the table's master key %q",
			kek.KeyID, t.KeyID)
	case kek.Properties[TimestampProperty] == "":
		return nil, f.Fault(KeyMissing, "its key-encryption key %q has no %s", kek.KeyID, TimestampProperty)
	}
	aead, err := t.openKEK(ctx, kek)
	if errors.Is(err, fault.BadCiphertext) {
		return nil, f.Fault(KeyMissing, "its key-encryption key %q does not open under master key %q: "+
			"metadata.json was changed, or the daemon has another key of that name", kek.KeyID, t.KeyID)
	} else if err != nil {
		return nil, fmt.Errorf("key-encryption key %q: %w", kek.KeyID, err)
	}
	return aead, nil
}

// withKey adds key metadata, and its length where nothing else gave one.
func (f File) withKey(metadata []byte) (_ File, err error) {
	if f.Key, err = ParseKey(metadata); err != nil {
		return f, f.Failed(err)
	}
	if f.Key != nil && f.Size == 0 {
		f.Size = f.Key.Length
	}
	return f, nil
}

// openKEK unwraps a key-encryption key once. A failure is kept too, so that
// ten thousand snapshots do not each wait for a KMS that is down.
func (t *Table) openKEK(ctx context.Context, entry icetable.EncryptionKey) (cipher.AEAD, error) {
	unwrap := sync.OnceValues(func() (cipher.AEAD, error) { return t.unwrapKEK(ctx, entry.EncryptedKeyMetadata) })
	first, _ := t.keks.LoadOrStore(entry.KeyID, unwrap)
	return first.(func() (cipher.AEAD, error))()
}

func (t *Table) unwrapKEK(ctx context.Context, encoded string) (cipher.AEAD, error) {
	wrapped, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(wrapped) == 0 {
		return nil, fault.BadCiphertext
	}
	key, err := t.unwrap(ctx, t.KeyID, wrapped)
	if err != nil {
		return nil, err
	}
	defer clear(key)
	aead, err := secret.GCM(key)
	if err != nil {
		return nil, fault.BadCiphertext
	}
	return aead, nil
}
