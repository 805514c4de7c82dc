package parquetfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/keyberg/keyberg/internal/table"
)

const (
	trailerSize = lengthSize + magicSize
	// tailSize is enough for most footers, and for any FileCryptoMetaData.
	tailSize = 64 << 10
)

// openFooter returns the footer's plaintext, and where the FileCryptoMetaData before it starts.
func (s *source) openFooter() (plaintext []byte, start int64, err error) {
	if s.aead == nil {
		return nil, 0, s.file.Fault(table.KeyMissing, "the table has no key for it")
	}
	if s.size < magicSize+overhead+trailerSize {
		return nil, 0, s.file.Fault(table.Cut, "it has only %d bytes", s.size)
	}
	tail, err := s.read(max(0, s.size-tailSize), min(s.size, tailSize))
	if err != nil {
		return nil, 0, err
	}
	trailer, end := tail[int64(len(tail))-trailerSize:], s.size-trailerSize
	if string(trailer[lengthSize:]) != table.ParquetMagic {
		return nil, 0, s.changed("it does not end with %q", table.ParquetMagic)
	}
	if start = end - int64(binary.LittleEndian.Uint32(trailer)); start < magicSize {
		return nil, 0, s.changed("its footer has the wrong length")
	}
	head, err := s.read(start, min(end-start, tailSize))
	if err != nil {
		return nil, 0, err
	}
	crypto, rest, ok := parseCrypto(head)
	offset, prefix := start+int64(len(head)-len(rest)), s.file.Key.AADPrefix
	switch stored := len(crypto.prefix) > 0; {
	case !ok:
		return nil, 0, s.changed("the header of its footer is damaged, or names another algorithm than AES_GCM_V1")
	case stored && !bytes.Equal(crypto.prefix, prefix), crypto.supplyPrefix != (!stored && len(prefix) > 0):
		return nil, 0, s.changed("the header of its footer does not agree with the table's AAD prefix")
	case len(rest) < lengthSize || sizeOf(rest) != end-offset:
		return nil, 0, s.changed("its footer has the wrong length")
	}
	s.Unused += int64(len(crypto.keyMetadata))
	s.fileAAD = slices.Concat(prefix, crypto.unique)
	plaintext, err = s.open(place{module: footer}, offset, end-offset)
	return plaintext, start, err
}

// A cryptoMetadata is a FileCryptoMetaData that names AES_GCM_V1.
type cryptoMetadata struct {
	prefix, unique, keyMetadata []byte
	supplyPrefix                bool
}

// parseCrypto takes only what writers write. No tag covers these bytes, and a
// Thrift library would skip a changed field, or trust a changed length.
func parseCrypto(data []byte) (c cryptoMetadata, rest []byte, ok bool) {
	// A field begins with a byte: how far its id is from the last one, then its type.
	const stop, isTrue, isFalse, isBytes, isStruct = 0, 1, 2, 8, 12
	take := func(want ...byte) (found bool) {
		data, found = bytes.CutPrefix(data, want)
		return found
	}
	takeBytes := func(step byte, into *[]byte) bool {
		if len(data) == 0 || data[0] != step<<4|isBytes {
			return false
		}
		length, n := binary.Uvarint(data[1:])
		if n <= 0 || length > uint64(len(data[1+n:])) {
			return false
		}
		*into, data = data[1+n:][:length], data[1+n:][length:]
		return true
	}
	if !take(1<<4|isStruct, 1<<4|isStruct) {
		return c, nil, false
	}
	step := byte(2)
	if takeBytes(1, &c.prefix) {
		step = 1
	}
	if !takeBytes(step, &c.unique) {
		return c, nil, false
	}
	if c.supplyPrefix = take(1<<4 | isTrue); !c.supplyPrefix {
		take(1<<4 | isFalse)
	}
	if !take(stop, stop) {
		return c, nil, false
	}
	takeBytes(1, &c.keyMetadata)
	ok = take(stop)
	return c, data, ok
}

// plainFooter returns the footer of a file in plaintext.
func (s *source) plainFooter() ([]byte, error) {
	tail, err := s.read(max(0, s.size-tailSize), min(s.size, tailSize))
	if err != nil {
		return nil, err
	}
	if s.size < magicSize+trailerSize || !bytes.HasSuffix(tail, []byte("PAR1")) {
		return nil, s.invalid("it does not end with a Parquet footer")
	}
	length := int64(binary.LittleEndian.Uint32(tail[int64(len(tail))-trailerSize:]))
	if length > s.size-trailerSize-magicSize {
		return nil, s.invalid("its footer has the wrong length")
	}
	return s.read(s.size-trailerSize-length, length)
}

func allocate[T any](p **T) { *p = new(T) }

// parseFooter does without NewFileMetaData, which builds the schema too, and refuses new types.
func (s *source) parseFooter(plaintext []byte) (*metadata.FileMetaData, error) {
	var meta metadata.FileMetaData
	allocate(&meta.FileMetaData)
	in, _ := protocolOf(plaintext)
	if err := table.Recover(func() error { return meta.Read(s.ctx, in) }); err != nil {
		return nil, s.unparsed(place{module: footer}, err)
	}
	if s.aead != nil {
		s.depths = depthsOf(&meta)
	}
	return &meta, nil
}

// chunkOf returns where a column's pages are.
func (s *source) chunkOf(meta *metadata.FileMetaData, rowGroup, column int) (region, error) {
	chunk := meta.RowGroups[rowGroup].Columns[column]
	crypto, info := chunk.CryptoMetadata, chunk.MetaData
	switch {
	case s.aead != nil && crypto == nil:
		return region{}, s.file.Fault(table.Plaintext, "its column %d is not encrypted", column)
	case s.aead == nil && crypto != nil:
		return region{}, s.file.Fault(table.KeyMissing, "its column %d is encrypted, and the table has no key", column)
	case crypto != nil && !crypto.IsSetENCRYPTION_WITH_FOOTER_KEY(), info == nil, chunk.GetFilePath() != "":
		err := errors.New("a column has a key or a file of its own, which Iceberg does not provide for")
		return region{}, s.file.Failed(err)
	}
	first := place{module: dataPageHeader, rowGroup: rowGroup, column: column}
	pages := region{place: first, offset: info.DataPageOffset, size: info.TotalCompressedSize}
	// Writers give 0 for a page that is not there.
	if at := info.GetDictionaryPageOffset(); at > 0 && (at <= pages.offset || pages.offset == 0) {
		pages.module, pages.offset = dictionaryPageHeader, at
	}
	if s.aead == nil {
		return pages, nil
	}
	if column >= len(s.depths) {
		return region{}, s.invalid("its row group %d has more columns than its schema", rowGroup)
	}
	t := tally{depth: s.depths[column]}
	if sizes := info.SizeStatistics; sizes != nil {
		t.definitions = histogram(sizes.DefinitionLevelHistogram, t.definition, info.NumValues)
		t.repetitions = histogram(sizes.RepetitionLevelHistogram, t.repetition, info.NumValues)
	}
	pages.tally = t
	return pages, nil
}
