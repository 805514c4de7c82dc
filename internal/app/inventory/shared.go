package inventory

import (
	"crypto/sha256"
	"slices"
)

// holders has the tables of each wrapped key. A key that was wrapped anew counts as
// another, which only the daemon can see through.
type holders map[[sha256.Size]byte][]string

func (h holders) add(t *Table) {
	for _, kek := range t.KEKs {
		sum := sha256.Sum256(kek.wrapped)
		h[sum] = slices.Compact(append(h[sum], t.Name))
	}
}

// shared returns each set of several tables once, and sorted.
func (h holders) shared() (sets [][]string) {
	for _, tables := range h {
		if len(tables) > 1 {
			sets = append(sets, tables)
		}
	}
	slices.SortFunc(sets, slices.Compare)
	return slices.CompactFunc(sets, slices.Equal)
}
