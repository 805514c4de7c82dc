package inventory

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/lake/tablekeys"
)

// A State says how far a table is encrypted, by its metadata alone.
type State string

// The states.
const (
	Plaintext State = "plaintext"
	Encrypted State = "encrypted"
	// MetadataEncrypted hides the snapshots, so some may be in plaintext.
	MetadataEncrypted State = "metadata-encrypted"
	// PartlyEncrypted has a key id, and snapshots without a key.
	PartlyEncrypted State = "partly-encrypted"
	// KeyIDLost has keys under a key id that it no longer names.
	KeyIDLost State = "key-id-lost"
	// KEKLost has keys or snapshots whose key-encryption key is gone.
	KEKLost State = "kek-lost"
	// Unreadable is a table, or a namespace, of which nothing is known.
	Unreadable State = "unreadable"
)

// A Table is one entry of an inventory.
type Table struct {
	Name               string `json:"table"`
	State              State  `json:"state"`
	UUID               string `json:"uuid,omitempty"`
	Metadata           string `json:"metadata,omitempty"`
	KeyID              string `json:"key_id,omitempty"`
	PlaintextSnapshots int    `json:"plaintext_snapshots,omitempty"`
	KEKs               []KEK  `json:"key_encryption_keys"`
	// Error says why the table is unreadable.
	Error string `json:"error,omitempty"`
	// Verdict and Reason answer a [Question].
	Verdict Verdict `json:"verdict,omitempty"`
	Reason  string  `json:"reason,omitempty"`

	err error
}

// A KEK is a key-encryption key, and what the daemon says of it.
type KEK struct {
	ID          string `json:"id"`
	KeyID       string `json:"key_id"`
	Fingerprint string `json:"fingerprint"`
	Provider    string `json:"provider,omitempty"`
	MasterKey   string `json:"master_key,omitempty"`
	Previous    bool   `json:"previous"`
	// Version is 0 if the KMS does not tell.
	Version int `json:"version,omitempty"`
	// Error says why the daemon tells nothing.
	Error string `json:"error,omitempty"`

	wrapped     []byte
	description client.Description
	err         error
}

func unreadable(name string, err error) Table {
	return Table{Name: name, State: Unreadable, KEKs: []KEK{}, Error: err.Error(), err: err}
}

func readTable(ctx context.Context, d *daemon, name string, found *catalog.Found) Table {
	keys, err := readKeys(ctx, found)
	if err != nil {
		return unreadable(name, err)
	}
	t := Table{
		Name: name, UUID: keys.UUID, Metadata: found.MetadataPath, KeyID: cmp.Or(keys.KeyID, found.KeyID),
		KEKs: []KEK{},
	}
	t.State = stateOf(keys, t.KeyID)
	if t.State != Plaintext {
		t.PlaintextSnapshots = keys.PlaintextSnapshots
	}
	for _, key := range keys.KEKs {
		t.KEKs = append(t.KEKs, describeKEK(ctx, d, key))
	}
	return t
}

// readKeys adds to the file's KEKs those of a REST catalog's own copy. Engines read that copy, and a
// catalog that keeps it in a database may hold a wrapped key that the file no longer has.
func readKeys(ctx context.Context, found *catalog.Found) (*tablekeys.Keys, error) {
	keys, err := tablekeys.Load(ctx, found.Storage, found.MetadataPath)
	if err != nil || found.Metadata == nil {
		return keys, err
	}
	served, err := tablekeys.Read(bytes.NewReader(found.Metadata))
	if err != nil {
		return nil, fmt.Errorf("read the catalog's copy of the metadata: %w", err)
	}
	for _, kek := range served.KEKs {
		isSame := func(other tablekeys.KEK) bool {
			return other.KeyID == kek.KeyID && bytes.Equal(other.Wrapped, kek.Wrapped)
		}
		if !slices.ContainsFunc(keys.KEKs, isSame) {
			keys.KEKs = append(keys.KEKs, kek)
		}
	}
	return keys, nil
}

func stateOf(keys *tablekeys.Keys, keyID string) State {
	switch {
	case keys.MissingKEK:
		return KEKLost
	case slices.ContainsFunc(keys.KEKs, func(kek tablekeys.KEK) bool { return kek.KeyID != keyID }):
		return KeyIDLost
	case keyID == "":
		return Plaintext
	case keys.MetadataEncrypted:
		return MetadataEncrypted
	case keys.PlaintextSnapshots > 0:
		return PartlyEncrypted
	}
	return Encrypted
}

func describeKEK(ctx context.Context, d *daemon, key tablekeys.KEK) KEK {
	kek := KEK{ID: key.ID, KeyID: key.KeyID, Fingerprint: audit.Fingerprint(key.Wrapped), wrapped: key.Wrapped}
	kek.description, kek.err = d.describe(ctx, key.KeyID, key.Wrapped)
	if kek.err != nil {
		kek.Error = kek.err.Error()
		return kek
	}
	kek.Provider = kek.description.Provider
	kek.MasterKey = kek.description.MasterKey
	kek.Previous = kek.description.Previous
	kek.Version = kek.description.Version
	return kek
}

// isComplete reports whether the table was read, and the daemon described all its keys.
func (t *Table) isComplete() bool {
	return t.State != Unreadable && !slices.ContainsFunc(t.KEKs, func(kek KEK) bool { return kek.err != nil })
}
