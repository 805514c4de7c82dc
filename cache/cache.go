// Package cache keeps unwrapped keys in memory, so that most requests never
// wait for a KMS.
//
// Start with [New] and [Cache.Get]. Concurrent misses on one key share one
// load. Using an entry does not extend its life, so the TTL bounds how long a
// revoked key keeps working. A key is wiped when it expires, is evicted or is
// purged; callers only ever get copies.
package cache

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/keyberg/keyberg/internal/secret"
)

// Options configure a [Cache].
type Options struct {
	// TTL is how long an entry lives after its load. Zero keeps nothing.
	TTL time.Duration
	// MaxEntries must be positive. The least recently used entry goes first.
	MaxEntries int
}

// An ID is everything that decides whether a wrapped key opens.
type ID struct {
	Provider, Key string
	AAD, Wrapped  []byte
}

// digest stands for an ID, so that an entry's size does not depend on it.
type digest [sha256.Size]byte

func (id ID) digest() digest {
	b := make([]byte, 0, 512)
	b = appendField(appendField(b, id.Provider), id.Key)
	b = appendField(appendField(b, id.AAD), id.Wrapped)
	return sha256.Sum256(b)
}

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// A Value is what a load found.
type Value struct {
	// Key is wiped by the cache, which takes it over.
	Key secret.Bytes
	// Note is kept beside the key and shared with every caller. It is no secret.
	Note any
	// MaxTTL, if set, shortens the entry's life.
	MaxTTL *time.Duration
}

// A Result is one caller's answer.
type Result struct {
	// Key is the caller's own copy.
	Key  secret.Bytes
	Note any
	// TTL is how much longer the entry lives.
	TTL time.Duration
	// Hit is false if the caller waited for a load, its own or another's.
	Hit bool
}

// A Loader asks the KMS. It must end by itself: its context is never canceled.
type Loader func(context.Context) (Value, error)

// Stats are a cache's size and its counts since it was made.
type Stats struct {
	Options
	Entries      int
	Hits, Misses int64
}

// A Cache is safe for concurrent use.
type Cache struct {
	// mu guards everything here and in the entries. Keys are copied and wiped
	// under it, so that no caller ever sees one half wiped.
	mu      sync.Mutex
	stats   Stats
	entries *simplelru.LRU[digest, *entry]
	flights map[digest]*flight
	purges  int
}

type entry struct {
	value   Value
	expires time.Time
	reaper  *time.Timer
}

// New returns an empty cache.
func New(opts Options) (*Cache, error) {
	entries, err := simplelru.NewLRU(opts.MaxEntries, func(_ digest, e *entry) {
		e.reaper.Stop()
		e.value.Key.Wipe()
	})
	if err != nil {
		return nil, err
	}
	return &Cache{stats: Stats{Options: opts}, entries: entries, flights: map[digest]*flight{}}, nil
}

// Get returns the key for id, and calls load if nobody has it or is getting
// it. A load outlives a caller who gives up, so it may use id's slices after
// Get has returned.
func (c *Cache) Get(ctx context.Context, id ID, load Loader) (Result, error) {
	d := id.digest()
	c.mu.Lock()
	if e, ok := c.entries.Get(d); ok && time.Now().Before(e.expires) {
		defer c.mu.Unlock()
		c.stats.Hits++
		return e.result(true), nil
	}
	c.stats.Misses++
	f := c.join(ctx, d, load)
	c.mu.Unlock()
	return c.await(ctx, f)
}

// Fill keeps the key that wrap has a KMS wrap, and returns how long it will.
// It takes a function so that it can tell if a purge came in between.
func (c *Cache) Fill(wrap func() (ID, Value, error)) (time.Duration, error) {
	c.mu.Lock()
	purges := c.purges
	c.mu.Unlock()

	id, value, err := wrap()
	if err != nil {
		return 0, err
	}
	defer value.Key.Wipe()
	d := id.digest()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.purges != purges {
		return 0, nil
	}
	return c.store(d, value).remaining(), nil
}

// Forget drops one entry. A load that is under way will not bring it back.
func (c *Cache) Forget(id ID) {
	d := id.digest()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(d)
	delete(c.flights, d)
}

// Purge drops every entry and returns how many there were. Loads that are
// under way still answer their callers, but leave nothing behind.
func (c *Cache) Purge() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.entries.Len()
	c.entries.Purge()
	clear(c.flights)
	c.purges++
	return n
}

// Stats returns the cache's state.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Entries = c.entries.Len()
	return stats
}

// store keeps a copy of value, and returns an entry that holds value itself.
func (c *Cache) store(d digest, value Value) *entry {
	// Adding over an existing entry would skip its wiping.
	c.entries.Remove(d)
	ttl := c.stats.TTL
	if value.MaxTTL != nil {
		ttl = min(ttl, *value.MaxTTL)
	}
	expires := time.Now().Add(ttl)
	if ttl > 0 {
		kept := &entry{value: Value{Key: value.Key.Clone(), Note: value.Note}, expires: expires}
		kept.reaper = time.AfterFunc(ttl, func() { c.reap(d, kept) })
		c.entries.Add(d, kept)
	}
	return &entry{value: value, expires: expires}
}

// reap wipes an expired entry, unless another has taken its place meanwhile.
func (c *Cache) reap(d digest, expired *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, _ := c.entries.Peek(d); e == expired {
		c.entries.Remove(d)
	}
}

func (e *entry) remaining() time.Duration { return max(time.Until(e.expires), 0) }

func (e *entry) result(hit bool) Result {
	return Result{Key: e.value.Key.Clone(), Note: e.value.Note, TTL: e.remaining(), Hit: hit}
}
