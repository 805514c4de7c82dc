package holders

import "time"

// A catalog does not say that a table was renamed. The index sees one name lose a key and
// another gain it, just as when a table is dropped and a copy of it is registered. So only
// what happened between two close readings counts as a rename, and a name that is not known
// to be renamed goes on withholding.

const (
	// slack allows for a pass that takes longer than the one before.
	slack = 10 * time.Second
	// passesForWitness is how long a replica that did not see a table go waits for the word of one that did.
	passesForWitness = 3
)

// witnessed reports whether this process saw the table with the key shortly before it was gone.
func (ix *Index) witnessed(h *holding) bool {
	return !h.readAt.IsZero() && ix.areClose(h.readAt, h.leftAt)
}

func (ix *Index) areClose(earlier, later time.Time) bool {
	return later.Sub(earlier) <= 2*(ix.opts.Poll+ix.ownPass.took)+slack
}

func (ix *Index) findRenames() {
	for h := range ix.leaving {
		if successor := ix.successor(h); successor != nil {
			delete(ix.leaving, h)
			if h.renamedAt.IsZero() {
				fact := h.fact(Renamed)
				fact.At = time.Now()
				ix.record(fact)
			}
			ix.opts.Logger.Info("a table was renamed", "from", h.table, "to", successor.table)
		}
	}
}

// successor returns the same table under its new name, or nil.
func (ix *Index) successor(h *holding) (successor *holding) {
	// Where a new table has taken the name, as in a nightly rebuild, the old one's end can be foreseen.
	if h.dropped || h.key.copied || !ix.witnessed(h) || !ix.tables[h.table].missing {
		return nil
	}
	for _, other := range h.key.holdings {
		if !other.holds() || other.dismissed {
			continue
		}
		if successor != nil {
			return nil
		}
		successor = other
	}
	if successor == nil || successor.presence != present || successor.uuid != h.uuid {
		return nil
	}
	// An outage may have kept the index from concluding that the table was dropped.
	if !ix.areClose(h.leftAt, successor.since) {
		return nil
	}
	if !h.listedAfter.IsZero() && ix.tables[successor.table].found.After(h.listedAfter) {
		return nil
	}
	return successor
}

// findDrops gives up on the holders for which a whole pass has found no new name.
func (ix *Index) findDrops(passStart time.Time) {
	for h := range ix.leaving {
		if passStart.Before(h.leftAt) {
			continue
		}
		h.passesSince++
		witnessed := ix.witnessed(h)
		if !witnessed && h.passesSince < passesForWitness {
			continue
		}
		delete(ix.leaving, h)
		if !h.dropped && (h.renamedAt.IsZero() || witnessed && ix.sawGap(h)) {
			ix.record(h.fact(Dropped))
		}
	}
}

// sawGap reports whether this process listed the catalog when the table was gone and no other
// holder of its key was there yet. It then contradicts a replica that missed the gap.
func (ix *Index) sawGap(h *holding) bool {
	for _, other := range h.key.holdings {
		if other != h && !ix.tables[other.table].found.After(h.listedAfter) {
			return false
		}
	}
	return true
}

// isRenamed reports whether the holder is a table's former name. A replica that saw more has the last word.
func (h *holding) isRenamed() bool {
	return !h.renamedAt.IsZero() && !h.holds() && !h.dropped && !h.key.copied
}

func (ix *Index) isPastRename(h *holding) bool {
	return h.isRenamed() && time.Since(h.renamedAt) > ix.opts.RenameGrace
}
