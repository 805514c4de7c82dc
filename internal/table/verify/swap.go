package verify

import (
	"context"
	"slices"

	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/table/filetree"
	"github.com/keyberg/keyberg/internal/table/parquetfile"
)

// maxGuesses bounds the keys tried on a damaged file, when many files have its size.
const maxGuesses = 32

// findSwaps tells which of the damaged files are really another of the table's.
func (r *run) findSwaps(ctx context.Context, files []*filetree.Node) {
	if len(r.suspects) == 0 {
		return
	}
	bySize := map[int64][]*filetree.Node{}
	// Two that changed places are both suspects, so those come first.
	for _, n := range slices.Concat(r.suspects, files) {
		if n.Key != nil && len(bySize[n.Size]) < maxGuesses {
			bySize[n.Size] = append(bySize[n.Size], n)
		}
	}
	swaps := map[string]string{}
	filetree.Each(r.suspects, r.Parallel, func(n *filetree.Node) {
		if other := r.identify(ctx, n.File, bySize); other != "" {
			r.mu.Lock()
			defer r.mu.Unlock()
			swaps[n.Path] = other
		}
	})
	for i, found := range r.report.Findings {
		if other := swaps[found.File]; other != "" && (found.Problem == table.Changed || found.Problem == table.Cut) {
			f := table.File{Kind: found.Kind, Path: found.File}
			r.report.Findings[i] = newFinding(f, Swapped, "in its place is "+other)
		}
	}
}

// identify says what is stored at f's path, or nothing if it cannot tell.
func (r *run) identify(ctx context.Context, f table.File, bySize map[int64][]*filetree.Node) string {
	if ctx.Err() != nil {
		return ""
	}
	object, err := r.table.OpenStored(ctx, f)
	if err != nil {
		return ""
	}
	defer object.Close()
	var magic [4]byte
	// At the same size, it may be only the magic that was changed.
	if table.ReadFull(object, magic[:], 0) == nil && table.IsPlainMagic(string(magic[:])) && object.Size() != f.Size {
		return "a file in plaintext"
	}
	for _, other := range bySize[object.Size()] {
		guess := other.File
		guess.Path = f.Path
		if other.Path != f.Path && r.opens(ctx, guess, object) {
			return "a copy of " + other.Path
		}
	}
	return ""
}

func (r *run) opens(ctx context.Context, f table.File, stored lake.Object) bool {
	if f.Format == table.Parquet {
		return parquetfile.CheckFooter(ctx, f, stored) == nil
	}
	stream, err := r.table.OpenStream(ctx, f)
	if err != nil {
		return false
	}
	defer stream.Close()
	return table.ReadFull(stream, make([]byte, min(1, stream.Size())), 0) == nil
}
