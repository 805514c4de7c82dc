// Package table opens an Apache Iceberg table along its key hierarchy, and never
// changes it.
//
// Start with [Load]. A snapshot leads to its [Table.ManifestList], that to its
// [Table.Manifests], and each of those to its [Table.Entries]. Every step yields a
// [File] with its key, which [Table.Open] or [Table.OpenStream] opens. The formats
// are iceberg-go's to parse; only the encryption between them is here.
//
// What is wrong with a table is a [*Fault]. Any other error means that something
// could not be looked at.
package table

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"sync"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/lake"
)

// Unwrap has the daemon open a key-encryption key.
type Unwrap func(ctx context.Context, keyID string, wrapped []byte) ([]byte, error)

// A Table is one version of a table's metadata. It is safe for concurrent use.
type Table struct {
	icetable.Metadata
	// Path is that of metadata.json.
	Path string
	// Hash is the SHA-256 of its content, decrypted and unzipped.
	Hash [sha256.Size]byte
	// parsedHash is that of the text that was parsed, which may be Java's spelling of the content.
	parsedHash [sha256.Size]byte
	// KeyID is the master key's, and empty if the table names none.
	KeyID string
	// MetadataKEK is the id of the key-encryption key under which metadata.json is encrypted, and so
	// authentic. It is empty if that file is plaintext.
	MetadataKEK string

	storage lake.Storage
	unwrap  Unwrap
	keys    map[string]icetable.EncryptionKey
	// listKeys has each snapshot's key-id, which iceberg-go drops.
	listKeys map[int64]string
	// keks maps an id to the function that yields that key-encryption key.
	keks sync.Map
}

// HasHash reports whether the metadata is that of which a catalog recorded this hash.
func (t *Table) HasHash(recorded []byte) bool { return bytes.Equal(recorded, t.parsedHash[:]) }

// CheckRecorded fails unless the metadata has the hash and master key that a catalog recorded. Either may be empty.
func (t *Table) CheckRecorded(hash []byte, keyID string) error {
	if len(hash) > 0 && !t.HasHash(hash) || keyID != "" && keyID != t.KeyID {
		return fmt.Errorf("%q is not the metadata that the catalog recorded; see: keyberg-table verify", t.Path)
	}
	return nil
}

func (t *Table) parse(content []byte) (err error) {
	var raw struct {
		Version   int `json:"format-version"`
		Snapshots []struct {
			ID    int64  `json:"snapshot-id"`
			KeyID string `json:"key-id"`
		} `json:"snapshots"`
	}
	const damaged = "it is no table's metadata.json, or is damaged"
	if err := json.Unmarshal(content, &raw); err != nil {
		return fmt.Errorf("%s: %s", damaged, err.Error())
	} else if raw.Version == 0 {
		return errors.New(damaged)
	}
	if raw.Version > 3 {
		return fmt.Errorf("the table has format version %d, and only 1 to 3 can be read", raw.Version)
	}
	content = quoteLargeDefaults(content)
	t.Metadata, err = Recovered(func() (icetable.Metadata, error) { return icetable.ParseMetadataBytes(content) })
	if err != nil {
		return fmt.Errorf("the metadata is damaged, or has a type or feature that cannot be read: %w", err)
	}
	t.KeyID = t.Properties()["encryption.key-id"]
	for key := range t.EncryptionKeys() {
		t.keys[key.KeyID] = key
	}
	for _, snapshot := range raw.Snapshots {
		t.listKeys[snapshot.ID] = snapshot.KeyID
	}
	return nil
}

// wholeDefault cannot match inside a JSON string, where its quotes would be escaped.
var wholeDefault = regexp.MustCompile(`"initial-default"\s*:\s*(-?\d+)(\s*[,}])`)

// quoteLargeDefaults turns the defaults that iceberg-go would round, as floats, into strings.
func quoteLargeDefaults(metadata []byte) []byte {
	return wholeDefault.ReplaceAllFunc(metadata, func(member []byte) []byte {
		parts := wholeDefault.FindSubmatch(member)
		value, err := strconv.ParseInt(string(parts[1]), 10, 64)
		if err != nil || -1<<53 < value && value < 1<<53 {
			return member
		}
		return fmt.Appendf(nil, `"initial-default":"%d"%s`, value, parts[2])
	})
}

// ReadFull fills p from offset on.
func ReadFull(r io.ReaderAt, p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	n, err := r.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == io.EOF:
		return io.ErrUnexpectedEOF
	}
	return err
}

// Recovered turns a panic into an error, since the format libraries panic on damaged input.
func Recovered[T any](parse func() (T, error)) (_ T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("it cannot be parsed: %v", p)
		}
	}()
	return parse()
}

// Recover is [Recovered] for work that has no result.
func Recover(parse func() error) error {
	_, err := Recovered(func() (any, error) { return nil, parse() })
	return err
}
