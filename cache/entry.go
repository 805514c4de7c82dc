package cache

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// maxRefreshes bounds the loads that bring an entry no longer life, as when
	// a hub's own entry is near its end.
	maxRefreshes = 4
	// outageMemory is how long after a load has met an outage a stale entry
	// serves without waiting for another.
	outageMemory = 5 * time.Second
)

type entry struct {
	value           Value
	group           *group
	loaded, expires time.Time
	// refreshAt is from when a hit starts a load; refreshes counts those so far.
	refreshAt time.Time
	refreshes int
	// outageAt is when a load last ended in an outage.
	outageAt time.Time
	reaper   *time.Timer
}

// hit answers from an entry if that needs no wait, and refreshes it if it is due.
func (c *Cache) hit(ctx context.Context, id ID, d digest, load Loader) (Result, bool) {
	e, ok := c.entries.Get(d)
	if !ok {
		return Result{}, false
	}
	switch now := time.Now(); {
	case now.Before(e.refreshAt):
	case now.Before(e.expires):
		if e.group.flights[d] == nil && e.refreshes < maxRefreshes && now.Sub(e.outageAt) >= failureMemory {
			e.refreshes++
			c.start(ctx, id, d, load)
		}
	case !c.usable(e) || !e.inOutage(d):
		return Result{}, false
	case now.Sub(e.outageAt) >= failureMemory:
		c.start(ctx, id, d, load)
	}
	c.stats.Hits++
	return e.result(true), true
}

// inOutage reports whether the KMS is known not to answer for e: a load failed
// just now, or the next one began right after and has not ended.
func (e *entry) inOutage(d digest) bool {
	since := time.Now()
	if f := e.group.flights[d]; f != nil {
		since = f.began
	}
	return !e.outageAt.IsZero() && since.Sub(e.outageAt) < outageMemory
}

// planRefresh picks a moment from half to 70% of the way through the life that
// is left, so that entries loaded together are not refreshed together.
func (e *entry) planRefresh() {
	left := e.remaining()
	e.refreshAt = e.expires.Add(-left/2 + rand.N(left/5+1))
}

// end returns when e is of no more use, even in an outage.
func (c *Cache) end(e *entry) time.Time {
	if c.stats.TTL == 0 {
		return e.expires
	}
	return e.expires.Add(c.stats.StaleFor)
}

func (c *Cache) usable(e *entry) bool { return time.Now().Before(c.end(e)) }

// store keeps a copy of value, and returns an entry that holds value itself.
func (c *Cache) store(g *group, d digest, value Value) *entry {
	now := time.Now()
	found := &entry{value: value, expires: now.Add(c.stats.TTL)}
	if !value.NotAfter.IsZero() && value.NotAfter.Before(found.expires) {
		found.expires = value.NotAfter
	}
	kept := &entry{group: g, loaded: now, expires: found.expires}
	if old, ok := c.entries.Peek(d); ok && kept.expires.Sub(old.expires) < old.remaining()/2 {
		kept.refreshes = old.refreshes
	}
	// Adding over an existing entry would skip its wiping.
	c.entries.Remove(d)
	// A hub's stale answer is not kept, or two grace periods would add up.
	if now.Before(kept.expires) {
		kept.value = Value{Key: value.Key.Clone(), Note: value.Note}
		kept.planRefresh()
		kept.reaper = time.AfterFunc(c.end(kept).Sub(now), func() { c.reap(d, kept) })
		g.members[d] = struct{}{}
		g.holds++
		c.entries.Add(d, kept)
	}
	return found
}

// reap wipes an entry at its end, unless another has taken its place meanwhile.
func (c *Cache) reap(d digest, ended *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, _ := c.entries.Peek(d); e == ended {
		c.entries.Remove(d)
	}
}

// evicted is called for every entry that leaves, whatever the cause.
func (c *Cache) evicted(d digest, e *entry) {
	e.reaper.Stop()
	e.value.Key.Wipe()
	delete(e.group.members, d)
	c.release(e.group)
}

func (e *entry) remaining() time.Duration { return max(time.Until(e.expires), 0) }

func (e *entry) result(hit bool) Result {
	return Result{Key: e.value.Key.Clone(), Note: e.value.Note, TTL: e.remaining(), Hit: hit}
}
