package parquetfile

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/table"
)

// A module is stored as its length, a nonce, the ciphertext and a tag.
const (
	lengthSize = 4
	nonceSize  = 12
	overhead   = lengthSize + nonceSize + 16
	// maxModule bounds what is held in memory, and maxHeader a length that nothing vouches for.
	maxModule = 512 << 20
	maxHeader = 16 << 20
	magicSize = int64(len(table.ParquetMagic))
)

// A moduleType is part of a module's AAD.
type moduleType byte

const (
	footer moduleType = iota
	_
	dataPage
	dictionaryPage
	dataPageHeader
	dictionaryPageHeader
	columnIndex
	offsetIndex
	bloomHeader
	bloomBitset
)

func (m moduleType) String() string {
	return [...]string{"footer", "column metadata", "data page", "dictionary page", "data page header",
		"dictionary page header", "column index", "offset index", "bloom filter header", "bloom filter"}[m]
}

// A place is where a module belongs. Its AAD binds it there.
type place struct {
	module                 moduleType
	rowGroup, column, page int
}

func (p place) String() string {
	if p.module == footer {
		return "the footer"
	}
	return fmt.Sprintf("a %s of column %d in row group %d", p.module, p.column, p.rowGroup)
}

// A source reads the parts of one file, for one goroutine.
type source struct {
	window
	file table.File
	// aead is nil for a file in plaintext.
	aead cipher.AEAD
	// fileAAD begins the AAD of each module.
	fileAAD []byte
	// depths are those of an encrypted file's columns.
	depths []depth
	Unauthenticated
}

func newSource(ctx context.Context, f table.File, object lake.Object) (*source, error) {
	s := &source{window: window{ctx: ctx, object: object, size: object.Size()}, file: f}
	if f.Key == nil {
		return s, nil
	}
	block, err := aes.NewCipher(f.Key.Bytes.Reveal())
	if err != nil {
		return nil, f.Failed(err)
	}
	if s.aead, err = cipher.NewGCM(block); err != nil {
		return nil, f.Failed(err)
	}
	return s, nil
}

// changed is only for bytes of an encrypted file that a tag should vouch for, and does not.
func (s *source) changed(format string, args ...any) error {
	return s.file.Fault(table.Changed, format, args...)
}

// invalid is for bytes that are authentic or in plaintext, and make no sense.
func (s *source) invalid(format string, args ...any) error {
	return s.file.Fault(table.Invalid, format, args...)
}

func (s *source) unparsed(p place, err error) error {
	if s.aead == nil {
		return s.invalid("%s does not parse: %v", p, err)
	}
	return s.file.Failed(fmt.Errorf("%s is authentic, but does not parse: %w", p, err))
}

func (s *source) read(offset, n int64) ([]byte, error) {
	if n > maxModule {
		return nil, s.file.Failed(fmt.Errorf("a part of it has %d bytes, and the limit is %d", n, maxModule))
	}
	data, err := s.bytes(offset, n)
	if err != nil {
		return nil, s.file.Failed(err)
	}
	return data, nil
}

// sizeOf returns the size of the module that data begins with, from its unauthenticated length.
func sizeOf(data []byte) int64 { return lengthSize + int64(binary.LittleEndian.Uint32(data)) }

// open decrypts the module of that size at offset. The plaintext lasts until the next read.
func (s *source) open(p place, offset, size int64) ([]byte, error) {
	stored, err := s.read(offset, size)
	if err != nil {
		return nil, err
	}
	if size < overhead || sizeOf(stored) != size {
		return nil, s.changed("%s, at byte %d, has the wrong length", p, offset)
	}
	aad := append(slices.Clip(s.fileAAD), byte(p.module))
	ordinals := []int{p.rowGroup, p.column, p.page}
	if p.module == footer {
		ordinals = nil
	} else if p.module != dataPage && p.module != dataPageHeader {
		ordinals = ordinals[:2]
	}
	for _, ordinal := range ordinals {
		aad = binary.LittleEndian.AppendUint16(aad, uint16(ordinal)) //nolint:gosec // the format has 16 bits
	}
	nonce, sealed := stored[lengthSize:lengthSize+nonceSize], stored[lengthSize+nonceSize:]
	plaintext, err := s.aead.Open(sealed[:0], nonce, sealed, aad)
	if err != nil {
		return nil, s.changed("%s, at byte %d, fails authentication", p, offset)
	}
	return plaintext, nil
}

// openHeader is open for a module whose size only it tells, and which must stop by end.
func (s *source) openHeader(p place, offset, end int64) (plaintext []byte, next int64, err error) {
	if end-offset < overhead {
		return nil, 0, s.changed("there is no room for %s at byte %d", p, offset)
	}
	length, err := s.read(offset, lengthSize)
	if err != nil {
		return nil, 0, err
	}
	size := sizeOf(length)
	if size > min(end-offset, maxHeader) {
		return nil, 0, s.changed("%s, at byte %d, has the wrong length", p, offset)
	}
	plaintext, err = s.open(p, offset, size)
	return plaintext, offset + size, err
}
