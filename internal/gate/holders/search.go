package holders

import (
	"context"
	"errors"
	"slices"
	"time"
)

// This file has what a request may make the index do, in place of waiting for the next pass.

const (
	// searchesAtOnce is for all users. Each has one at a time, so that a long search holds up nobody else.
	searchesAtOnce = 4
	// searchPause keeps requests for made-up keys from having the catalog listed without a break.
	searchPause = 100 * time.Millisecond
)

// A Searcher is the request for which the catalog is read.
type Searcher struct {
	User string
	// Deadline ends the search, and leaves the request alive.
	Deadline time.Time
}

// A turn lines up one user's searches.
type turn struct {
	taken chan struct{}
	// searches counts those that have the turn, or wait for it.
	searches int
}

// A Search looks for a table that holds a key now.
type Search struct {
	Digest Digest
	// Since is the time after which a reading is new enough.
	Since time.Time
	// Hint only says where to look first.
	Hint string
	// Accept reports whether a holder ends the search. So does Enough, which may be nil.
	Accept func(table string) bool
	Enough func() bool
	// Thorough goes on past the tables that are likely to have a new key.
	Thorough bool
}

// Find makes a search. [Index.Lookup] then tells what it has found.
func (ix *Index) Find(ctx context.Context, who Searcher, s Search) error {
	if ix.hasPassSince(s.Since) {
		return nil
	}
	isDone := func() bool {
		accepted := func(h Holder) bool { return h.State == Current && s.Accept(h.Table) }
		return s.Enough != nil && s.Enough() || slices.ContainsFunc(ix.Lookup(s.Digest).Holders, accepted)
	}
	stages := []func(string, *table) bool{
		func(name string, _ *table) bool { return name == s.Hint },
		// Most new keys are those of new tables, or of a table's first write.
		func(_ string, t *table) bool { return t.triedAt.IsZero() || t.keyless },
	}
	if s.Thorough {
		stages = append(stages, ix.mayHoldKeys)
	}
	return ix.search(ctx, who, func(ctx context.Context) error {
		for _, candidate := range stages {
			if isDone() {
				return nil
			}
			if err := ix.sweep(ctx, s.Since, true, candidate, nil); err != nil {
				return err
			}
		}
		return nil
	})
}

func (ix *Index) hasPassSince(since time.Time) bool {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return ix.ownPass.start.After(since)
}

// ReadSince makes sure that each table that could hold a key, and that matters, has been read
// since a time or is among the [Index.Doubts].
func (ix *Index) ReadSince(ctx context.Context, who Searcher, since time.Time, matters func(table string) bool) error {
	if ix.hasPassSince(since) || ix.hasListingSince(since) && len(ix.unreadSince(since, ix.mayHoldKeys, matters)) == 0 {
		return nil
	}
	return ix.search(ctx, who, func(ctx context.Context) error {
		return ix.sweep(ctx, since, true, ix.mayHoldKeys, matters)
	})
}

// mayHoldKeys leaves out the plain tables that no route names, which are most of a catalog.
func (ix *Index) mayHoldKeys(name string, t *table) bool {
	return t.readAt.IsZero() || t.encrypted || ix.gate.Covers(name)
}

func (ix *Index) search(ctx context.Context, who Searcher, work func(context.Context) error) error {
	ix.mu.RLock()
	failure := ix.failure
	ix.mu.RUnlock()
	if failure != nil {
		// The next pass is at most seconds away, and tells when the catalog is back.
		return failure
	}
	ctx, cancel := context.WithDeadline(ctx, who.Deadline)
	defer cancel()
	err := ix.inTurn(ctx, who.User, work)
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("the catalog was not read within the time that a request waits")
	}
	return err
}

func (ix *Index) inTurn(ctx context.Context, user string, work func(context.Context) error) error {
	own := ix.joinTurn(user)
	if err := take(ctx, own.taken); err != nil {
		ix.leaveTurn(user)
		return err
	}
	endOwn := func() {
		<-own.taken
		ix.leaveTurn(user)
	}
	if err := take(ctx, ix.searching); err != nil {
		endOwn()
		return err
	}
	end := func() {
		<-ix.searching
		endOwn()
	}
	start := time.Now()
	defer func() {
		if ix.hasListingSince(start) {
			time.AfterFunc(searchPause, end)
		} else {
			end()
		}
	}()
	return work(ctx)
}

func (ix *Index) joinTurn(user string) *turn {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	if ix.turns[user] == nil {
		ix.turns[user] = &turn{taken: make(chan struct{}, 1)}
	}
	ix.turns[user].searches++
	return ix.turns[user]
}

func (ix *Index) leaveTurn(user string) {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.turns[user].searches--
	if ix.turns[user].searches == 0 {
		delete(ix.turns, user)
	}
}

// take waits for a place, which the caller must give back by receiving from it.
func take(ctx context.Context, places chan struct{}) error {
	select {
	case places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Presented returns when a key was first asked for.
func (ix *Index) Presented(digest Digest) time.Time {
	now := time.Now()
	if first, known, _ := ix.presented.PeekOrAdd(digest, now); known {
		return first
	}
	return now
}
