// Package inventory lists every table of a catalog with the keys that it needs, and tells
// whether a version of a master key may be destroyed.
//
// Start with [Take]. It reads only each table's current metadata.json, and unwraps nothing:
// the daemon tells which provider and version open a wrapped key. Whatever cannot be seen
// makes the result [Incomplete], since a wrong yes loses tables for good.
package inventory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/lake/catalog"
)

// A Result is the outcome for the whole catalog.
type Result string

// The results.
const (
	// Complete means that everything was seen and, with a question, that the answer is yes.
	Complete Result = "complete"
	// Needed means that a table needs what the question would destroy.
	Needed     Result = "needed"
	Incomplete Result = "incomplete"
)

// A Summary counts what [Take] has shown.
type Summary struct {
	Result   Result          `json:"result"`
	Question *Question       `json:"question,omitempty"`
	States   map[State]int   `json:"states"`
	Verdicts map[Verdict]int `json:"verdicts,omitempty"`
	// Shared has each set of tables whose metadata has one and the same wrapped key.
	Shared [][]string `json:"shared,omitempty"`
	// Error is what is wrong with the inventory as a whole.
	Error string `json:"error,omitempty"`
}

// Failed returns the summary of an inventory that could not begin.
func Failed(question *Question, err error) Summary {
	return Summary{Result: Incomplete, Question: question, States: map[State]int{}, Error: err.Error()}
}

// Take calls show for each namespace that cannot be listed, and then for each table in the
// order of their names, one call at a time. The question may be nil.
func Take(
	ctx context.Context, c *client.Client, opts catalog.Options, question *Question, show func(Table) error,
) Summary {
	r := &run{daemon: &daemon{client: c}, show: show, waiting: map[int]*Table{}, holders: holders{}}
	r.summary = Summary{Question: question, States: map[State]int{}, Verdicts: map[Verdict]int{}}
	if question != nil {
		r.judge = &judge{Question: *question, daemon: r.daemon}
		if err := r.judge.check(ctx); err != nil {
			return Failed(question, err)
		}
	}
	return r.conclude(r.walk(ctx, opts))
}

type run struct {
	daemon *daemon
	judge  *judge // nil without a question
	show   func(Table) error

	// mu guards the rest, and the calls to show.
	mu      sync.Mutex
	summary Summary
	// incomplete counts the tables that, or whose keys, could not be looked at.
	incomplete int
	// waiting has the tables that were done before their turn, by their place in the list.
	// The one at next is the first that has not been shown.
	waiting map[int]*Table
	next    int
	holders holders
}

func (r *run) walk(ctx context.Context, opts catalog.Options) error {
	session, err := catalog.Connect(ctx, opts)
	if err != nil {
		return err
	}
	defer session.Close()
	listed, gaps, err := session.All(ctx)
	if err != nil {
		return err
	}
	for i, gap := range gaps {
		t := unreadable(gap.Namespace.String()+".*", fmt.Errorf("list the namespace: %w", gap.Err))
		if err := r.add(ctx, i, &t); err != nil {
			return err
		}
	}
	byName := func(l catalog.Listed, name catalog.Name) int { return slices.Compare(l.Name, name) }
	return session.FindEach(ctx, listed,
		func(ctx context.Context, name catalog.Name, found *catalog.Found, err error) error {
			t := r.read(ctx, name, found, err)
			if t != nil && errors.Is(t.err, fs.ErrNotExist) {
				// Commits since the listing may have deleted that metadata.json.
				found, err = session.Find(ctx, name)
				t = r.read(ctx, name, found, err)
			}
			place, _ := slices.BinarySearchFunc(listed, name, byName)
			return r.add(ctx, len(gaps)+place, t)
		})
}

// read takes the catalog's answer, and returns nil for what is no Iceberg table. A table that is
// gone since the listing is unreadable, because it may have been renamed.
func (r *run) read(ctx context.Context, name catalog.Name, found *catalog.Found, err error) *Table {
	switch {
	case errors.Is(err, catalog.ErrNotIceberg):
		return nil
	case err != nil:
		return new(unreadable(name.String(), err))
	}
	return new(readTable(ctx, r.daemon, name.String(), found))
}

// add judges a table, which may be nil, and shows all those whose turn has come.
func (r *run) add(ctx context.Context, place int, t *Table) error {
	if t != nil && r.judge != nil {
		r.judge.decide(ctx, t)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting[place] = t
	for {
		t, isDone := r.waiting[r.next]
		if !isDone {
			return nil
		}
		delete(r.waiting, r.next)
		r.next++
		if t == nil {
			continue
		}
		r.count(t)
		if err := r.show(*t); err != nil {
			return fmt.Errorf("write the inventory: %w", err)
		}
	}
}

func (r *run) count(t *Table) {
	r.summary.States[t.State]++
	r.holders.add(t)
	if t.Verdict != "" {
		r.summary.Verdicts[t.Verdict]++
	}
	if !t.isComplete() {
		r.incomplete++
	}
}

func (r *run) conclude(err error) Summary {
	s := r.summary
	s.Shared = r.holders.shared()
	asked := s.Question != nil
	if err == nil && asked && s.Verdicts[Blocks]+s.Verdicts[Unknown]+s.Verdicts[Ready] == 0 {
		err = fmt.Errorf("no table of this catalog is under key %q; check --key-id and --catalog", s.Question.KeyID)
	}
	if err != nil {
		s.Error = err.Error()
	}
	switch {
	case s.Verdicts[Blocks] > 0:
		s.Result = Needed
	case err != nil, s.Verdicts[Unknown] > 0, !asked && r.incomplete > 0:
		s.Result = Incomplete
	default:
		s.Result = Complete
	}
	return s
}
