package parquetfile

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/keyberg/keyberg/internal/format/thriftstruct"
	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/table"
)

// windowSize is that of a check's reads: few requests to an object store, and little memory.
const windowSize = 4 << 20

var buffers = sync.Pool{New: func() any { return new([windowSize]byte) }}

// Unauthenticated counts the bytes of a sound file that no tag covers, and that
// cannot be worked out from those that one does.
type Unauthenticated struct {
	// Levels are those of V2 pages, which parquet-java leaves in plaintext.
	Levels int64
	// Unused bytes play no part in reading the file.
	Unused int64
}

// CheckFooter authenticates the footer of f, which is open as object, and checks
// the bytes around it. Damage is a [*table.Fault].
func CheckFooter(ctx context.Context, f table.File, object lake.Object) error {
	s, err := newSource(ctx, f, object)
	if err != nil {
		return err
	}
	_, _, err = s.openFooter()
	return err
}

// Check authenticates every module of f, which is open as object. Damage is a [*table.Fault].
func Check(ctx context.Context, f table.File, object lake.Object) (Unauthenticated, error) {
	s, err := newSource(ctx, f, object)
	if err != nil {
		return Unauthenticated{}, err
	}
	pooled := buffers.Get().(*[windowSize]byte)
	defer buffers.Put(pooled)
	s.held, s.ahead, s.stop = pooled[:0], windowSize, s.size
	err = s.check()
	return s.Unauthenticated, err
}

func (s *source) check() error {
	if s.size <= windowSize {
		// One read serves all that follows.
		if _, err := s.read(0, s.size); err != nil {
			return err
		}
	}
	plaintext, end, err := s.openFooter()
	if err != nil {
		return err
	}
	regions, err := s.regionsOf(plaintext)
	if err != nil {
		return err
	}
	slices.SortFunc(regions, func(a, b region) int { return cmp.Compare(a.offset, b.offset) })
	if magic, err := s.read(0, magicSize); err != nil {
		return err
	} else if string(magic) != table.ParquetMagic {
		return s.changed("it does not begin with %q", table.ParquetMagic)
	}
	at := magicSize
	for _, r := range regions {
		if r.offset < at || r.size < 0 || r.size > end-r.offset {
			return s.changed("%s is not where the footer says", r.place)
		}
		s.Unused += r.offset - at
		if at, err = s.checkRegion(r, end); err != nil {
			return err
		}
	}
	s.Unused += end - at
	return nil
}

// A region is what the footer points to: a column chunk, named by its first
// module, an index, or a bloom filter, whose size is zero as it may not be known.
type region struct {
	place
	offset, size int64
	// tally is that of an encrypted column chunk.
	tally tally
}

func (s *source) regionsOf(plaintext []byte) (regions []region, err error) {
	meta, err := s.parseFooter(plaintext)
	if err != nil {
		return nil, err
	}
	for g, group := range meta.RowGroups {
		for i, chunk := range group.Columns {
			add := func(module moduleType, offset, size int64) {
				at := place{module: module, rowGroup: g, column: i}
				regions = append(regions, region{place: at, offset: offset, size: size})
			}
			pages, err := s.chunkOf(meta, g, i)
			if err != nil {
				return nil, err
			}
			if pages.size != 0 {
				regions = append(regions, pages)
			}
			if chunk.IsSetColumnIndexOffset() {
				add(columnIndex, chunk.GetColumnIndexOffset(), int64(chunk.GetColumnIndexLength()))
			}
			if chunk.IsSetOffsetIndexOffset() {
				add(offsetIndex, chunk.GetOffsetIndexOffset(), int64(chunk.GetOffsetIndexLength()))
			}
			if chunk.MetaData.GetBloomFilterOffset() > 0 {
				add(bloomHeader, chunk.MetaData.GetBloomFilterOffset(), 0)
			}
		}
	}
	return regions, nil
}

// checkRegion returns where r stops, which is by end.
func (s *source) checkRegion(r region, end int64) (next int64, err error) {
	switch r.module {
	case bloomHeader:
		return s.checkBloomFilter(r, end)
	case columnIndex, offsetIndex:
		_, err = s.open(r.place, r.offset, r.size)
	default:
		for rest := r; rest.size > 0 && err == nil; {
			_, _, err = s.nextPage(&rest)
		}
	}
	return r.offset + r.size, err
}

func (s *source) checkBloomFilter(r region, end int64) (int64, error) {
	plaintext, at, err := s.openHeader(r.place, r.offset, end)
	if err != nil {
		return 0, err
	}
	var numBytes int32
	in, _ := protocolOf(plaintext)
	if err := thriftstruct.Of(s.ctx, in, thriftstruct.Fields{1: number(s.ctx, in, &numBytes)}).Read(); err != nil {
		return 0, s.unparsed(r.place, err)
	}
	r.module = bloomBitset
	size := int64(numBytes) + overhead
	if numBytes < 0 || size > end-at {
		return 0, s.changed("there is no room for %s at byte %d", r.place, at)
	}
	_, err = s.open(r.place, at, size)
	return at + size, err
}
