package restrict

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/keyberg/keyberg/internal/table/rows"
)

const (
	// shuffleBytes is how much is shuffled in memory.
	shuffleBytes = 16 << 20
	// rowBytes is what the indexes of a row take during a shuffle.
	rowBytes = 8
)

// ErrSpill marks a failure of a shuffle's temporary file.
var ErrSpill = errors.New("a shuffle's temporary file failed; TMPDIR must be writable, with room for the result")

// Shuffle yields the rows of a view's result in an order that is uniformly random, and so
// says nothing of the order in which they came. It reads them all before it yields one.
//
// Rows that do not fit in memory are dealt at random to piles in an encrypted temporary
// file, and then each pile is shuffled in the same way. This is the method of Rao and Sandelius.
func Shuffle(
	ctx context.Context, schema *arrow.Schema, batches iter.Seq2[arrow.RecordBatch, error],
) iter.Seq2[arrow.RecordBatch, error] {
	return shuffleWithin(ctx, shuffleBytes, schema, batches)
}

// errStopped unwinds a shuffle whose consumer wants no more.
var errStopped = errors.New("stopped")

func shuffleWithin(
	ctx context.Context, limit int, schema *arrow.Schema, batches iter.Seq2[arrow.RecordBatch, error],
) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		var seed [32]byte
		cryptorand.Read(seed[:])
		s := shuffler{
			limit: limit, random: rand.New(rand.NewChaCha8(seed)), yield: yield,
			held: rows.NewBuilder(schema), piece: rows.NewBuilder(schema),
			cutter: rows.NewCutter(schema, batchRows, batchBytes),
		}
		switch err := s.shuffle(ctx, batches); {
		case err == nil:
			if last := s.cutter.Rest(); last != nil {
				yield(last, nil)
			}
		case !errors.Is(err, errStopped):
			yield(nil, err)
		}
	}
}

type shuffler struct {
	limit  int
	random *rand.Rand
	yield  func(arrow.RecordBatch, error) bool
	// held has the rows that are in memory. Piece is empty between calls.
	held, piece *rows.Builder
	cutter      *rows.Cutter
}

func (s *shuffler) shuffle(ctx context.Context, batches iter.Seq2[arrow.RecordBatch, error]) error {
	var spilled piles
	defer spilled.close()
	for batch, err := range batches {
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := s.held.Append(batch.Columns(), rows.Range(nil, 0, int(batch.NumRows())), nil); err != nil {
			return err
		}
		// One row alone is never spilled, however large: its pile would be no smaller.
		if s.held.Len() > 1 && s.held.Size()+rowBytes*s.held.Len() > s.limit {
			if err := s.spill(&spilled); err != nil {
				return err
			}
		}
	}
	if spilled.isEmpty() {
		return s.emit()
	}
	if err := s.spill(&spilled); err != nil {
		return err
	}
	for pile := range pileCount {
		if err := s.shuffle(ctx, spilled.read(pile)); err != nil {
			return err
		}
	}
	return nil
}

// spill deals each held row to a random pile.
func (s *shuffler) spill(to *piles) error {
	var dealt [pileCount][]int32
	for row := range int32(s.held.Len()) {
		pile := s.random.IntN(pileCount)
		dealt[pile] = append(dealt[pile], row)
	}
	columns := s.held.Finish().Columns()
	for pile, chosen := range dealt {
		if len(chosen) == 0 {
			continue
		}
		if err := s.piece.Append(columns, chosen, nil); err != nil {
			return err
		}
		if err := to.add(pile, s.piece.Finish()); err != nil {
			return fmt.Errorf("%w: %w", ErrSpill, err)
		}
	}
	return nil
}

// emit yields the held rows in a random order.
func (s *shuffler) emit() error {
	order := rows.Range(nil, 0, s.held.Len())
	s.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	ready, err := s.cutter.Add(s.held.Finish().Columns(), order, nil)
	if err != nil {
		return err
	}
	for _, batch := range ready {
		if !s.yield(batch, nil) {
			return errStopped
		}
	}
	return nil
}
