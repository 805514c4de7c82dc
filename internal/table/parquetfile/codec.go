package parquetfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// decompress fills page, which must be of exactly the right size.
func decompress(name compress.Compression, page, stored []byte) error {
	// Writers have meant three things by LZ4: Hadoop's blocks, an LZ4 frame, and one bare block.
	if name == compress.Codecs.Lz4 {
		if fromHadoopLZ4(page, stored) || fromLZ4Frame(page, stored) {
			return nil
		}
		name = compress.Codecs.Lz4Raw
	}
	codec, err := compress.GetCodec(name)
	if err != nil {
		return fmt.Errorf("its codec %s is not supported; rewrite it with another, such as zstd", name)
	}
	decoded, err := decodeWithin(name, codec, page, stored)
	if err != nil {
		return fmt.Errorf("a page does not decompress: %w", err)
	}
	if len(decoded) != len(page) {
		return fmt.Errorf("a page has %d bytes, and its header says %d", len(decoded), len(page))
	}
	// A codec may have used a buffer of its own.
	copy(page, decoded)
	return nil
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0))
})

// decodeWithin keeps to the size of page. arrow-go's Snappy and Zstandard allocate whatever damaged bytes claim.
func decodeWithin(name compress.Compression, codec compress.Codec, page, stored []byte) ([]byte, error) {
	switch name {
	case compress.Codecs.Snappy:
		if size, _ := binary.Uvarint(stored); size > uint64(len(page)) {
			return nil, fmt.Errorf("its size of %d bytes exceeds that in its header", size)
		}
	case compress.Codecs.Zstd:
		decoder, err := zstdDecoder()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(stored, page[:0])
	}
	return compress.Decode(codec, page, stored)
}

// fromHadoopLZ4 reads blocks. Each is its size, and then chunks that each begin with their compressed size.
func fromHadoopLZ4(page, stored []byte) bool {
	takeSize := func() int64 {
		if len(stored) < 4 {
			return -1
		}
		size := binary.BigEndian.Uint32(stored)
		stored = stored[4:]
		return int64(size)
	}
	for len(page) > 0 {
		blockSize := takeSize()
		if blockSize < 0 || blockSize > int64(len(page)) {
			return false
		}
		for block := page[:blockSize]; len(block) > 0; {
			chunkSize := takeSize()
			if chunkSize < 0 || chunkSize > int64(len(stored)) {
				return false
			}
			n, err := lz4.UncompressBlock(stored[:chunkSize], block)
			if err != nil {
				return false
			}
			block, stored = block[n:], stored[chunkSize:]
		}
		page = page[blockSize:]
	}
	// Hadoop may end with an empty block.
	return len(bytes.TrimLeft(stored, "\x00")) == 0
}

func fromLZ4Frame(page, stored []byte) bool {
	if !bytes.HasPrefix(stored, []byte("\x04\x22\x4d\x18")) {
		return false
	}
	_, err := io.ReadFull(lz4.NewReader(bytes.NewReader(stored)), page)
	return err == nil
}
