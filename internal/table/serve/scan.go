package serve

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/keyberg/keyberg/internal/fault"
	"github.com/keyberg/keyberg/internal/secret"
	"github.com/keyberg/keyberg/internal/table"
	"github.com/keyberg/keyberg/internal/table/restrict"
	"github.com/keyberg/keyberg/internal/table/scan"
)

const (
	// maxTickets bounds the bytes of a plan, each of whose tickets repeats the query.
	maxTickets = 16 << 20
	// readers is how many files an endpoint has open. More cores are for more endpoints.
	readers = 2
)

// A plan has as many tickets as were asked for, whatever the files: their number
// would tell what a filter finds among hidden rows.
type plan struct {
	schema  *arrow.Schema
	tickets [][]byte
	expires time.Time
}

// A result is what a query would give, checked as far as can be without its data files.
type result struct {
	schema *arrow.Schema
	shape  []byte
	// snapshot is nil if the table has none, and key is then empty.
	snapshot *icetable.Snapshot
	key      secret.Bytes
}

// describe unlocks the table first: not even a copy's columns may be shown.
func (c *call) describe(ctx context.Context, q query) (r result, err error) {
	if err := c.take(ctx, c.planning); err != nil {
		return r, err
	}
	defer func() { <-c.planning }()
	t, err := c.open(ctx, q.Table)
	if err != nil {
		return r, err
	}
	if r.snapshot, err = t.choose(q); r.snapshot != nil {
		r.key, err = t.unlock(ctx, r.snapshot)
	}
	if err != nil {
		return r, err
	}
	view, err := t.view(ctx, q, nil)
	if err != nil {
		return r, err
	}
	r.shape = shapeOf(view.Schema())
	r.schema, err = t.schemaOf(ctx, view)
	return r, err
}

func (c *call) plan(ctx context.Context, q query) (p plan, err error) {
	r, err := c.describe(ctx, q)
	if p.schema = r.schema; err != nil || r.snapshot == nil {
		return p, err
	}
	q.Snapshot, q.Endpoints, q.Columns = snapshotName(strconv.FormatInt(r.snapshot.SnapshotID, 10)), cmp.Or(q.Endpoints, &c.scans.Endpoints), nil
	for _, field := range p.schema.Fields() {
		q.Columns = append(q.Columns, field.Name)
	}
	p.expires = time.Now().Add(c.scans.TicketLifetime).UTC()
	common := ticket{Query: q, User: c.user(), Expires: p.expires, Nonce: rand.Text(), Shape: r.shape}
	for common.Endpoint = range *q.Endpoints {
		sealed, err := common.seal(r.key)
		if err != nil {
			return p, err
		}
		if len(sealed)**q.Endpoints > maxTickets {
			return p, fault.InvalidRequest.Errorf("the tickets would take more than %d bytes; ask for fewer endpoints, or shorten the filter", maxTickets)
		}
		p.tickets = append(p.tickets, sealed)
	}
	return p, nil
}

// choose returns the query's snapshot, or nil for a table that has none.
func (t *opened) choose(q query) (*icetable.Snapshot, error) {
	snapshot, _, err := scan.Choose(t.Table, scan.Options{Snapshot: string(q.Snapshot)})
	if err != nil {
		return nil, fault.InvalidRequest.Errorf("table %s has no snapshot, branch or tag %s, or it has expired", fault.Quote(t.name), fault.Quote(string(q.Snapshot)))
	}
	if snapshot != nil {
		restricted := slices.ContainsFunc(t.restrictions, func(r restrict.Restrictions) bool { return !r.IsZero() })
		t.call.facts.Detail = fmt.Sprintf("snapshot=%d restricted=%t", snapshot.SnapshotID, restricted)
	}
	return snapshot, nil
}

// A sender takes a result to the caller. The batches' errors are fit for her to see.
type sender func(*arrow.Schema, iter.Seq2[arrow.RecordBatch, error]) error

// read serves one endpoint, under the restrictions of this moment.
func (c *call) read(ctx context.Context, claimed ticket, sealed []byte, send sender) error {
	switch {
	case claimed.User != c.user():
		return fault.Denied.Errorf("the ticket is another user's; %s must ask for its own", c.who)
	case time.Now().After(claimed.Expires):
		return fault.InvalidRequest.Errorf("the ticket has expired; ask for a new one")
	}
	if err := c.take(ctx, c.reading); err != nil {
		return err
	}
	defer func() { <-c.reading }()
	t, view, err := c.redeem(ctx, claimed, sealed)
	if err != nil {
		return err
	}
	if !bytes.Equal(shapeOf(view.Schema()), claimed.Shape) {
		return fault.InvalidRequest.Errorf("the table's columns have changed since the ticket was given; ask for a new one")
	}
	files, err := scan.NewPlan(ctx, t.Table, scan.Options{
		Snapshot: string(claimed.Query.Snapshot), CurrentSchema: true, Columns: view.Stored(), Readers: readers,
		Keep: func(file iceberg.DataFile, spec *iceberg.PartitionSpec) bool {
			return claimed.covers(file.FilePath()) && view.MayMatch(file, spec)
		},
	})
	// Or whoever can write a table could have the server read any file for her.
	if err == nil && len(files.Plaintext) > 0 {
		err = files.Plaintext[0].Fault(table.Plaintext, "it is not encrypted")
	}
	if err != nil {
		return t.unreadable(ctx, err)
	}
	if err := c.record(nil); err != nil {
		return err
	}
	return send(view.Arrow(files.Arrow), func(yield func(arrow.RecordBatch, error) bool) {
		for batch, err := range view.Apply(files.Read(ctx, files.Tasks)) {
			if err != nil {
				err = t.unreadable(ctx, err)
			}
			if !yield(batch, err) || err != nil {
				return
			}
		}
	})
}

// redeem checks that a ticket is ours, and that its user may still scan.
func (c *call) redeem(ctx context.Context, claimed ticket, sealed []byte) (*opened, *restrict.View, error) {
	t, err := c.open(ctx, claimed.Query.Table)
	if err != nil {
		return nil, nil, err
	}
	snapshot, err := t.choose(claimed.Query)
	if err != nil {
		return nil, nil, err
	}
	key, err := t.unlock(ctx, snapshot)
	if err != nil {
		return nil, nil, err
	}
	if !authentic(key, sealed) {
		return nil, nil, errBadTicket
	}
	salt, err := claimed.salt(key)
	if err != nil {
		return nil, nil, err
	}
	view, err := t.view(ctx, claimed.Query, salt)
	return t, view, err
}
