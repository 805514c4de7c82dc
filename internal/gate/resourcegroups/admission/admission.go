// Package admission enforces resource groups: it says when a request may run, and
// paces what the request then spends.
//
// Start with [New] and [Scheduler.Enqueue]. Every limit holds for one daemon.
//
// Each group lists those of its children that have work which could start, and
// whatever frees work starts it before letting go of the lock. So a request that
// finds room on its whole path overtakes nobody, and idle groups are never looked at.
package admission

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/gate/resourcegroups"
)

// Plans is where the resource groups come from.
type Plans interface {
	// Plan is cheap, returns the same pointer until the plan changes, and does not
	// call the scheduler.
	Plan() (*resourcegroups.Plan, error)
	// Changed holds a signal from a change until that is received.
	Changed() <-chan struct{}
}

// A Scheduler is safe for concurrent use.
type Scheduler struct {
	plans   Plans
	maxWait time.Duration
	stop    chan struct{}
	watcher sync.WaitGroup

	// mu guards all below, and whatever changes in a group or a ticket.
	mu   sync.Mutex
	plan *resourcegroups.Plan
	// top is above the root groups, and has no limits.
	top     *group
	tallies map[string]*tally
	// arrivals counts the tickets that have been queued.
	arrivals uint64
	closed   bool
}

// Usage is the work in a group and its descendants.
type Usage struct {
	// Group is the path as it is declared, so all that a template has made count as one.
	Group           string
	Running, Queued int
	// Refused counts the requests that found no room, or timed out in the queue.
	Refused int64
}

// A tally is shared by the groups that one declaration has made.
type tally struct {
	Usage
	groups int
}

var errClosed = fault.GateUnavailable.Errorf("the daemon is stopping; try again")

// New returns a scheduler whose requests are queued for at most maxWait.
func New(plans Plans, maxWait time.Duration) *Scheduler {
	s := &Scheduler{
		plans: plans, maxWait: maxWait, stop: make(chan struct{}), tallies: map[string]*tally{},
		top: &group{limits: resourcegroups.Limits{Hard: math.MaxInt, Policy: resourcegroups.Fair}},
	}
	s.watcher.Go(s.watch)
	return s
}

// Close refuses queued and new work, and lets running work finish.
func (s *Scheduler) Close() {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.stop)
		s.top.walk(func(g *group) { g.refuseQueue(errClosed) })
	}
	s.mu.Unlock()
	s.watcher.Wait()
}

// Enqueue finds a request's group, and never blocks. The caller must close the ticket.
// A group that has no room is [fault.QueueFull].
func (s *Scheduler) Enqueue(criteria resourcegroups.Criteria) (*Ticket, error) {
	for {
		plan, err := s.plans.Plan()
		if err != nil {
			return nil, err
		}
		steps, err := plan.Select(criteria)
		if err != nil {
			return nil, err
		}
		s.mu.Lock()
		if plan != s.plan {
			// This asks again, since plan may be the older of the two.
			s.applyPlan()
		}
		if plan == s.plan {
			t, err := s.admit(steps)
			s.mu.Unlock()
			return t, err
		}
		s.mu.Unlock()
	}
}

func (s *Scheduler) admit(steps []resourcegroups.Step) (*Ticket, error) {
	if s.closed {
		return nil, errClosed
	}
	leaf, canRun := s.top, true
	var full *group
	for _, step := range steps {
		child := s.child(leaf, step)
		if child == nil {
			s.tallies[step.Declared].Refused++
			leaf.countRefusal()
			return nil, fault.QueueFull.Errorf(
				"resource group %s has made its most groups, %d; "+
					"try again later, or use fewer different users and sources",
				fault.Quote(step.Declared), maxExpansions)
		}
		leaf = child
		canRun = canRun && child.canRun()
		if child.queued >= child.limits.MaxQueued {
			full = child
		}
	}
	if !canRun && full != nil {
		leaf.countRefusal()
		return nil, leaf.queueFull(full)
	}
	t := &Ticket{scheduler: s, group: leaf}
	if canRun {
		s.start(t)
		return t, nil
	}
	s.arrivals++
	t.arrival = s.arrivals
	t.deadline = time.Now().Add(s.maxWait)
	t.decided = make(chan struct{})
	t.place = leaf.queue.PushBack(t)
	leaf.count(0, 1)
	return t, nil
}

// start gives t a slot, and a request's token, at every level.
func (s *Scheduler) start(t *Ticket) {
	t.running = true
	for g := t.group; g != s.top; g = g.parent {
		if g.requests != nil {
			now := time.Now()
			g.requests.ReserveN(now, 1)
			s.throttle(g, now)
		}
	}
	t.group.count(1, 0)
}

// dispatch starts all the queued work that can start.
func (s *Scheduler) dispatch() {
	for s.top.ready.Len() > 0 {
		g := s.top
		// A group has both a queue and children only if it was a leaf in an earlier plan.
		for g.queue.Len() == 0 {
			g = g.choose()
		}
		t := g.first()
		t.leaveQueue(nil)
		s.start(t)
	}
}

// Usage reports on the groups that have had a request, in the order of their paths.
func (s *Scheduler) Usage() []Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	usage := make([]Usage, 0, len(s.tallies))
	for _, t := range s.tallies {
		usage = append(usage, t.Usage)
	}
	slices.SortFunc(usage, func(a, b Usage) int { return cmp.Compare(a.Group, b.Group) })
	return usage
}
