package holders

import (
	"context"
	"time"
)

// wrapperLifetime is how long a job may take between wrapping a table's key and creating the table.
const wrapperLifetime = 48 * time.Hour

// maxShare bounds how long a wrap waits for the store.
const maxShare = 3 * time.Second

// A wrapper is someone who has shown that she knows a key.
type wrapper struct {
	digest Digest
	name   string
}

func (w wrapper) fact() Fact { return Fact{Kind: Wrapped, Digest: w.digest.String(), Name: w.name} }

// NoteWrapper remembers who has wrapped a key, or been given a new one. With share, the other
// replicas can know it when this returns, unless the store fails.
func (ix *Index) NoteWrapper(ctx context.Context, digest Digest, name string, share bool) {
	w := wrapper{digest, name}
	ix.wrappers.Add(w, time.Now())
	if !share {
		return
	}
	ix.mu.Lock()
	share = len(ix.wrapFacts) < remembered && ix.failure == nil
	if share {
		fact := w.fact()
		fact.At = time.Now()
		ix.record(fact)
	}
	ix.mu.Unlock()
	if share {
		ctx, cancel := context.WithTimeout(ctx, maxShare)
		defer cancel()
		_ = ix.save(ctx) // The next pass tries again, and reports a failure.
	}
}

// IsWrapper reports whether someone is known to have wrapped a key.
func (ix *Index) IsWrapper(digest Digest, name string) bool {
	w := wrapper{digest, name}
	at, known := ix.wrappers.Peek(w)
	if !known {
		ix.mu.RLock()
		at = ix.wrapFacts[w]
		ix.mu.RUnlock()
	}
	return time.Since(at) <= wrapperLifetime
}
