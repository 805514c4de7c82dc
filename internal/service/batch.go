package service

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/internal/gate"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/internal/limits"
	"github.com/keyberg/keyberg/providers"
)

// batchWorkers is how many cold keys of one batch wait for a KMS at once.
const batchWorkers = providers.MaxBatch

// An Item is one key of a batch.
type Item struct {
	Request keys.Request
	Wrapped []byte
	// Key or Err is set by [Service.UnwrapBatch].
	Key keys.Key
	Err error
}

func (item *Item) access() gate.Access {
	return gate.Access{Action: policy.Unwrap, KeyID: item.Request.KeyID}
}

// UnwrapBatch opens each item or gives it its own error. If the batch as a
// whole fails, no item's key may reach the caller.
func (s *Service) UnwrapBatch(ctx context.Context, who gate.Identity, items []Item) error {
	if len(items) > limits.BatchKeys {
		err := fault.InvalidRequest.Errorf("the batch has %d keys and the limit is %d; split it", len(items), limits.BatchKeys)
		s.Refuse(who, policy.Unwrap, err)
		return err
	}
	if len(items) == 0 {
		return s.Gate.Do(ctx, who, gate.Access{Action: policy.Unwrap, Keyless: true, Early: true}, gate.Facts{}, func(context.Context, *gate.Facts) error { return nil })
	}
	if pass, entered := s.enterBatch(ctx, who, items); entered {
		defer pass.Close()
		s.unwrapAll(pass, who, items)
	}
	return s.recordBatch(who, items)
}

func (s *Service) unwrapAll(pass gate.Pass, who gate.Identity, items []Item) {
	ctx, origin := pass.Context, s.origin(who)

	// Hits are cheaper than starting workers for them.
	var misses []*Item
	hits := 0
	for i := range items {
		item, hit := &items[i], false
		if item.Err != nil {
			continue
		}
		item.Request.Origin, item.Request.InBatch = origin, true
		if item.Key, hit = s.Keys.Cached(ctx, item.Request, item.Wrapped); !hit {
			misses = append(misses, item)
		} else {
			hits++
		}
	}
	s.Telemetry.Saved(hits)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(misses), batchWorkers) {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(len(misses)); i = next.Add(1) {
				s.unwrapItem(pass, misses[i-1])
			}
		})
	}
	workers.Wait()
}

// enterBatch authorizes each item, and admits those that pass as one request. The
// others get their errors.
func (s *Service) enterBatch(ctx context.Context, who gate.Identity, items []Item) (_ gate.Pass, entered bool) {
	asker, refusal := s.Gate.Resolve(ctx, who)
	decided := map[string]error{}
	for i := range items {
		item, ok := &items[i], false
		if item.Err, ok = decided[item.Request.KeyID]; !ok {
			if item.Err = refusal; refusal == nil {
				item.Err = asker.Authorize(ctx, item.access())
			}
			decided[item.Request.KeyID] = item.Err
		}
	}
	first := slices.IndexFunc(items, func(item Item) bool { return item.Err == nil })
	if first < 0 {
		return gate.Pass{}, false
	}
	pass, err := asker.Admit(ctx, items[first].access())
	for i := range items {
		items[i].Err = cmp.Or(items[i].Err, err)
	}
	return pass, err == nil
}

func (s *Service) unwrapItem(pass gate.Pass, item *Item) {
	// Once the caller is gone, the rest must not all set out for the KMS.
	err := pass.Context.Err()
	if err == nil {
		item.Key, err = s.Keys.Unwrap(pass.Context, item.Request, item.Wrapped)
	}
	if err != nil {
		item.Err = describe(item.access(), pass.Explain(err))
	}
}

// recordBatch writes one audit line for each key id and outcome.
func (s *Service) recordBatch(who gate.Identity, items []Item) error {
	type kind struct {
		keyID  string
		reason fault.Reason
	}
	type line struct {
		first *Item
		facts gate.Facts
	}
	var lines []line
	index := map[kind]int{}
	for i := range items {
		item := &items[i]
		k := kind{keyID: item.Request.KeyID}
		if item.Err != nil {
			k.reason = fault.ReasonOf(item.Err)
		}
		at, ok := index[k]
		if !ok {
			at, index[k] = len(lines), len(lines)
			lines = append(lines, line{first: item, facts: gate.Facts{Cached: item.Err == nil}})
		}
		facts := &lines[at].facts
		facts.Batch = append(facts.Batch, item.Wrapped)
		facts.Cached = facts.Cached && item.Key.Cached
	}
	for _, l := range lines {
		if err := s.Gate.Record(who, l.first.access(), l.facts, l.first.Err); err != nil {
			return err
		}
	}
	return nil
}
