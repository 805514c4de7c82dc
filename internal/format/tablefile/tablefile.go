// Package tablefile reads the stored form of a table's encrypted metadata.json and statistics:
//
//	magic (7) | version (1) | n (uint32, big-endian) | header (n) | file key (60) | content
//
// [ReadHeader] needs no key, and gives what a file says about its keys. [Parse] and [File.Open]
// give the content. Only the Java catalog writes these files; docs/reference/formats.md specifies them.
package tablefile

import (
	"bytes"
	"crypto/cipher"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/keyberg/keyberg/internal/base/secret"
)

// A Kind is the magic with which a file begins.
type Kind string

// The kinds.
const (
	Metadata  Kind = "KBRGMET"
	Auxiliary Kind = "KBRGAUX"
)

const (
	// MagicSize is how many of a file's first bytes [KindOf] needs.
	MagicSize = len(Metadata)
	// MaxContent bounds the plaintext.
	MaxContent = 512 << 20
	// MaxSize bounds a file as it is stored.
	MaxSize = fixedSize + maxHeader + keyPartSize + MaxContent + overhead

	version     = 1
	fixedSize   = MagicSize + 1 + 4
	maxHeader   = 1 << 20
	fileKeySize = 32
	overhead    = 12 + 16
	keyPartSize = fileKeySize + overhead
)

var (
	// ErrCut means that a file ends before its parts do. A later cut is [ErrChanged].
	ErrCut = errors.New("it is cut short")
	// ErrDamaged means that the first bytes or the header are not as the format has them.
	ErrDamaged = errors.New("its header is damaged")
	// ErrVersion means a version other than the one that this package knows.
	ErrVersion = errors.New("it is damaged, or needs a newer keyberg")
	// ErrChanged means a failed authentication.
	ErrChanged = errors.New("it fails authentication, so it was changed or cut")
)

// KindOf returns the kind of a file that begins with these bytes, in any version, or "" for any other file.
func KindOf(start []byte) Kind {
	for _, kind := range []Kind{Metadata, Auxiliary} {
		if bytes.HasPrefix(start, []byte(kind)) {
			return kind
		}
	}
	return ""
}

// A Header is the part of a file that is in the clear. It is not authentic until [File.Open] has succeeded.
type Header struct {
	Kind      Kind   `json:"-"`
	TableUUID string `json:"table-uuid"`
	// KEKID is the id of the key-encryption key that opens the file.
	KEKID string `json:"key-id"`
	// Properties and Keys are those of a metadata.json, and spelled as there.
	Properties map[string]string `json:"properties"`
	Keys       []Key             `json:"encryption-keys"`
	// FileName is the last part of the path under which an auxiliary file was written.
	FileName string `json:"file-name"`
}

// A Key is a key-encryption key, wrapped by the master key EncryptedByID.
type Key struct {
	ID string `json:"key-id"`
	// Wrapped is in standard base64.
	Wrapped       string            `json:"encrypted-key-metadata"`
	EncryptedByID string            `json:"encrypted-by-id"`
	Properties    map[string]string `json:"properties"`
}

// MasterKeyID returns the table's encryption.key-id, which only the header of a metadata.json has.
func (h *Header) MasterKeyID() string { return h.Properties["encryption.key-id"] }

// ReadHeader reads a file up to the end of its header, and no further.
// An error is one of this package's, or else that of r.
func ReadHeader(r io.Reader) (*Header, error) {
	fixed := make([]byte, fixedSize)
	if err := readFull(r, fixed); err != nil {
		return nil, err
	}
	header := &Header{Kind: KindOf(fixed)}
	size := binary.BigEndian.Uint32(fixed[MagicSize+1:])
	switch {
	case header.Kind == "":
		return nil, fmt.Errorf("%w: it begins with neither %s nor %s", ErrDamaged, Metadata, Auxiliary)
	case fixed[MagicSize] != version:
		return nil, fmt.Errorf("its format has version %d: %w", fixed[MagicSize], ErrVersion)
	case size > maxHeader:
		return nil, fmt.Errorf("%w: it claims %d bytes, and the limit is %d", ErrDamaged, size, maxHeader)
	}
	text := make([]byte, size)
	if err := readFull(r, text); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, header); err != nil {
		return nil, fmt.Errorf("%w: %s", ErrDamaged, err.Error())
	}
	if name := header.missingMember(); name != "" {
		return nil, fmt.Errorf("%w: it has no %s", ErrDamaged, name)
	}
	return header, nil
}

func (h *Header) missingMember() string {
	switch {
	case h.TableUUID == "":
		return "table-uuid"
	case h.KEKID == "":
		return "key-id"
	case h.Kind == Metadata && h.MasterKeyID() == "":
		return "encryption.key-id"
	case h.Kind == Metadata && len(h.Keys) == 0:
		return "encryption-keys"
	case h.Kind == Auxiliary && h.FileName == "":
		return "file-name"
	}
	return ""
}

func readFull(r io.Reader, p []byte) error {
	_, err := io.ReadFull(r, p)
	// A wrapped EOF is the failure of a connection, and says nothing about the file.
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		return ErrCut
	}
	return err
}

// A File is parsed but not yet authenticated. It shares the parsed bytes.
type File struct {
	*Header

	stored   []byte
	keyStart int
}

// Parse splits a whole file into its parts.
func Parse(stored []byte) (*File, error) {
	rest := bytes.NewReader(stored)
	header, err := ReadHeader(rest)
	if err != nil {
		return nil, err
	}
	if rest.Len() < keyPartSize+overhead {
		return nil, ErrCut
	}
	return &File{Header: header, stored: stored, keyStart: len(stored) - rest.Len()}, nil
}

// Open authenticates the whole file and returns its content. kek is [secret.GCM] of the key that KEKID names.
func (f *File) Open(kek cipher.AEAD) ([]byte, error) {
	contentStart := f.keyStart + keyPartSize
	fileKey, err := kek.Open(nil, nil, f.stored[f.keyStart:contentStart], f.stored[:f.keyStart])
	if err != nil {
		return nil, ErrChanged
	}
	defer clear(fileKey)
	aead, err := secret.GCM(fileKey)
	if err != nil {
		return nil, err
	}
	content, err := aead.Open(nil, nil, f.stored[contentStart:], f.stored[:contentStart])
	if err != nil {
		return nil, ErrChanged
	}
	return content, nil
}
