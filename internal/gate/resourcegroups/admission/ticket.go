package admission

import (
	"container/list"
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/base/pause"
	"github.com/keyberg/keyberg/internal/keys/quota"
)

// maxCallWait is the longest that a call to a provider waits for its group's rate.
const maxCallWait = 5 * time.Second

var errWithdrawn = fault.Canceled.Errorf("the request ended while it was queued")

// A Ticket is one request's place in its group. It is safe for concurrent use.
type Ticket struct {
	scheduler *Scheduler
	group     *group
	running   bool

	// The rest is for a ticket that could not start at once.
	arrival  uint64
	deadline time.Time
	// place is in the group's queue. On leaving it, err is set and decided closed.
	place   *list.Element
	decided chan struct{}
	err     error
}

var _ quota.Tenant = (*Ticket)(nil)

// Group returns the dotted path of the group, with its variables filled in.
func (t *Ticket) Group() string { return t.group.path }

// Wait returns nil once the request may run. It fails with [fault.QueueFull] if that
// takes too long or the group is removed, and with ctx's error.
func (t *Ticket) Wait(ctx context.Context) error {
	if t.decided == nil {
		return nil
	}
	select {
	case <-t.decided:
		return t.err
	case <-ctx.Done():
		t.Close()
		return ctx.Err()
	case <-time.After(time.Until(t.deadline)):
	}
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.place != nil {
		t.leaveQueue(fault.QueueFull.Errorf(
			"the request waited %s in resource group %s; try again later, or ask an admin to raise its limits",
			s.maxWait, fault.Quote(t.group.path)))
		t.group.countRefusal()
	}
	return t.err
}

func (t *Ticket) leaveQueue(err error) {
	t.group.queue.Remove(t.place)
	t.group.count(0, -1)
	t.place, t.err = nil, err
	close(t.decided)
}

// Close gives up the ticket's slot, or its place in the queue. It may be called again.
func (t *Ticket) Close() {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case t.place != nil:
		t.leaveQueue(errWithdrawn)
	case t.running:
		t.running = false
		t.group.count(-1, 0)
		s.dispatch()
	}
}

// WaitForBytes waits until the byte rates of the group and its ancestors let so many bytes through.
func (t *Ticket) WaitForBytes(ctx context.Context, bytes int) error {
	// Going upwards, bytes that their own group holds back take nothing from its siblings.
	for g := t.group; g.parent != nil; g = g.parent {
		if err := g.bytes.wait(ctx, bytes); err != nil {
			return err
		}
	}
	return nil
}

// ProviderCall waits until the group and its ancestors may make one more call. If that
// would take over five seconds, or outlast ctx, it fails at once with [fault.ErrQuotaSpent].
func (t *Ticket) ProviderCall(ctx context.Context) error {
	limit := maxCallWait
	if deadline, ok := ctx.Deadline(); ok {
		limit = max(0, min(limit, time.Until(deadline)))
	}
	booked, wait, err := t.bookCall(limit)
	if err != nil || wait == 0 {
		return err
	}
	if pause.For(ctx, wait) {
		return nil
	}
	for _, r := range booked {
		r.Cancel()
	}
	return ctx.Err()
}

// bookCall takes a token at every level that has a rate, or at none.
func (t *Ticket) bookCall(limit time.Duration) (booked []*rate.Reservation, wait time.Duration, err error) {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	leaf, now := s.revive(t.group), time.Now()
	for g := leaf; g != s.top; g = g.parent {
		if g.calls != nil && until(g.calls, 1, now) > limit {
			return nil, 0, fmt.Errorf("%w: kmsCallsPerSecond of %s is %d; try again later, or ask an admin to raise it",
				fault.ErrQuotaSpent, fault.Quote(g.path), g.limits.KMSCallsPerSecond)
		}
	}
	for g := leaf; g != s.top; g = g.parent {
		if g.calls != nil {
			r := g.calls.ReserveN(now, 1)
			booked = append(booked, r)
			wait = max(wait, r.DelayFrom(now))
		}
	}
	return booked, wait, nil
}

// CacheShare returns the share of the group or its nearest ancestor with one, or nil.
func (t *Ticket) CacheShare() *cache.Share {
	if !t.group.dropped.Load() {
		return t.group.share.Load()
	}
	t.scheduler.mu.Lock()
	defer t.scheduler.mu.Unlock()
	return t.scheduler.revive(t.group).share.Load()
}
