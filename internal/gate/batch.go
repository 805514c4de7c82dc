package gate

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/gate/audit"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/keys"
	"github.com/keyberg/keyberg/providers"
)

// An Item is one key of a batch. A batch fails as a whole only if it cannot be audited.
// Any other failure, a refusal of the whole request too, is given to its items.
type Item struct {
	KeyID        string
	Wrapped, AAD []byte
	Fresh        bool
	// The gate sets Key or Err.
	Key keys.Key
	Err error
}

// authorizeBatch gives each item its verdict. It fails if no item is allowed, or if one can
// be decided only after the admission.
func (r *Request) authorizeBatch(ctx context.Context) error {
	items := r.access.Batch
	verdicts := map[string]error{}
	var undecided error
	for i := range items {
		item := &items[i]
		verdict, ok := verdicts[item.KeyID]
		if !ok {
			verdict = r.Authorize(ctx, Access{Action: policy.Unwrap, KeyID: item.KeyID})
			verdicts[item.KeyID] = verdict
		}
		if errors.Is(verdict, keys.ErrNotCached) {
			undecided = verdict
		} else {
			item.Err = verdict
		}
	}
	if slices.ContainsFunc(items, func(item Item) bool { return item.Err == nil }) {
		return undecided
	}
	return items[0].Err
}

// UnwrapBatch opens the items that are allowed, and audits them all. Describe adds to an
// item's failure what was being done.
func (r *Request) UnwrapBatch(ctx context.Context, describe func(keyID string, err error) error) error {
	if err := r.require(policy.Unwrap); err != nil {
		return err
	}
	caller := r.forwarded()
	requestFor := func(item *Item) keys.Request {
		return keys.Request{KeyID: item.KeyID, AAD: item.AAD, Caller: caller, InBatch: true, Fresh: item.Fresh}
	}
	// Cached keys are cheaper to fetch here than to start workers for.
	var misses []*Item
	for i := range r.access.Batch {
		item := &r.access.Batch[i]
		if item.Err != nil {
			continue
		}
		key, hit := r.gate.keys.Cached(ctx, requestFor(item), item.Wrapped)
		if hit {
			item.Key = key
		} else {
			misses = append(misses, item)
		}
	}
	// As many items are under way as one call to a KMS can take.
	var workers errgroup.Group
	workers.SetLimit(providers.MaxBatch)
	for _, item := range misses {
		workers.Go(func() error {
			// Once the caller is gone, the rest must not all set out for the KMS.
			err := ctx.Err()
			if err == nil {
				item.Key, err = r.gate.keys.Unwrap(ctx, requestFor(item), item.Wrapped)
			}
			if err != nil {
				item.Err = describe(item.KeyID, WithCause(ctx, err))
			}
			return nil
		})
	}
	_ = workers.Wait() // Each item has its own error.
	for i := range r.access.Batch {
		item := &r.access.Batch[i]
		if item.Err != nil {
			continue
		}
		if err := r.checkHolders(ctx, policy.Unwrap, item.KeyID, "", &item.Key); err != nil {
			item.Key = keys.Key{Tables: item.Key.Tables}
			item.Err = describe(item.KeyID, WithCause(ctx, err))
		}
	}
	return r.Record()
}

// recordBatch writes one audit line for each key id, table and outcome. A failure of the whole
// request becomes the outcome of each item that has none of its own.
func (r *Request) recordBatch(failure error) error {
	type group struct {
		keyID, tables string
		reason        fault.Reason
	}
	var lines []*audit.Line
	byGroup := map[group]*audit.Line{}
	for i := range r.access.Batch {
		item := &r.access.Batch[i]
		if item.Err == nil && failure != nil {
			item.Key.Plaintext.Wipe()
			item.Key, item.Err = keys.Key{}, failure
		}
		g := group{keyID: item.KeyID, tables: strings.Join(item.Key.Tables, "\x00")}
		if item.Err != nil {
			g.reason = fault.ReasonOf(item.Err)
		}
		line := byGroup[g]
		if line == nil {
			line = new(r.gate.newLine(r.caller, Access{Action: policy.Unwrap, KeyID: item.KeyID}, item.Err))
			line.Cached = true
			setTables(line, item.Key.Tables)
			byGroup[g] = line
			lines = append(lines, line)
		}
		line.Fingerprints = append(line.Fingerprints, audit.Fingerprint(item.Wrapped))
		line.Count++
		line.Cached = line.Cached && item.Key.Cached
	}
	for _, line := range lines {
		if err := r.gate.write(*line); err != nil {
			return err
		}
	}
	return nil
}
