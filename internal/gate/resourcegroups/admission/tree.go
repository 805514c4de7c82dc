package admission

import (
	"strconv"
	"time"

	"github.com/keyberg/keyberg/cache"
	"github.com/keyberg/keyberg/internal/base/fault"
	"github.com/keyberg/keyberg/internal/gate/resourcegroups"
)

const (
	// maxExpansions bounds the groups that one declaration makes, since callers choose
	// their names. It is for each, so that filling one template leaves the others alone.
	maxExpansions = 10_000
	sweepEvery    = 10 * time.Second
)

// child finds or makes a group of the current plan. It returns nil if there are too many.
func (s *Scheduler) child(parent *group, step resourcegroups.Step) *group {
	if g := parent.children[step]; g != nil {
		g.used = true
		return g
	}
	t := s.tallies[step.Declared]
	if t == nil {
		t = &tally{Usage: Usage{Group: step.Declared}}
		s.tallies[step.Declared] = t
	}
	if t.groups >= maxExpansions {
		return nil
	}
	t.groups++
	g := &group{
		parent: parent, step: step, tally: t, used: true, path: step.Name,
		id: parent.id + strconv.Quote(step.Declared) + strconv.Quote(step.Name),
	}
	if parent != s.top {
		g.path = parent.path + "." + step.Name
	}
	if parent.children == nil {
		parent.children = map[resourcegroups.Step]*group{}
	}
	parent.children[step] = g
	s.configure(g)
	return g
}

// revive returns the live group in the place of g, which may have been dropped since
// its request ended. If there can be none, it returns g with its last limits.
func (s *Scheduler) revive(g *group) *group {
	if !g.dropped.Load() {
		return g
	}
	if _, declared := s.plan.Limits(g.step.Declared); !declared {
		return g
	}
	if parent := s.revive(g.parent); !parent.dropped.Load() {
		if live := s.child(parent, g.step); live != nil {
			return live
		}
	}
	return g
}

func (s *Scheduler) watch() {
	sweeps := time.Tick(sweepEvery)
	for {
		s.mu.Lock()
		s.applyPlan()
		s.mu.Unlock()
		select {
		case <-s.plans.Changed():
		case <-sweeps:
			s.sweep()
		case <-s.stop:
			return
		}
	}
}

// applyPlan applies the newest plan. While there is none, work that is here keeps the last.
func (s *Scheduler) applyPlan() {
	plan, err := s.plans.Plan()
	if err != nil || plan == s.plan {
		return
	}
	s.plan = plan
	for _, root := range s.top.children {
		s.configure(root)
	}
	s.dispatch()
}

// configure gives g and its descendants the limits of the plan. A group that is gone
// keeps its last ones, for the work that still runs.
func (s *Scheduler) configure(g *group) {
	if limits, declared := s.plan.Limits(g.step.Declared); declared {
		g.limits = limits
	} else {
		g.refuseQueue(fault.QueueFull.Errorf("resource group %s was removed while the request waited; try again",
			fault.Quote(g.path)))
	}
	now := time.Now()
	g.requests = withRate(g.requests, int64(g.limits.RequestsPerSecond), now)
	g.calls = withRate(g.calls, int64(g.limits.KMSCallsPerSecond), now)
	g.bytes.setRate(g.limits.BytesPerSecond, now)
	s.throttle(g, now)

	share := g.parent.share.Load()
	if g.limits.CachePercent > 0 {
		share = &cache.Share{Name: g.id, Percent: g.limits.CachePercent, Within: share}
	}
	g.share.Store(share)

	for _, child := range g.children {
		s.configure(child)
	}
	g.relist()
}

// sweep drops the groups that have been idle for a whole period. It keeps those that
// have spent tokens, since a new group in their place would start with a full bucket.
func (s *Scheduler) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.top.walk(func(g *group) {
		idle := !g.used && g.running+g.queued+len(g.children) == 0
		g.used = false
		if idle && isFull(g.requests, now) && isFull(g.calls, now) && g.bytes.isFull(now) {
			delete(g.parent.children, g.step)
			g.tally.groups--
			g.dropped.Store(true)
		}
	})
	for declared, t := range s.tallies {
		if _, ok := s.plan.Limits(declared); !ok && t.groups == 0 {
			delete(s.tallies, declared)
		}
	}
}
