package cache

import "context"

// A flight is one load and the callers who wait for it. It holds its own copy
// of the key, since the cache's may be evicted before they wake. That is also
// why this is not x/sync's singleflight, which could not wipe that copy.
type flight struct {
	done chan struct{}
	// users counts the waiters and the load. The last to leave wipes the key.
	users int
	found *entry
	err   error
}

// join returns the flight for d, and starts it if need be. c.mu must be held.
func (c *Cache) join(ctx context.Context, d digest, load Loader) *flight {
	f := c.flights[d]
	if f == nil {
		f = &flight{done: make(chan struct{}), users: 1}
		c.flights[d] = f
		go c.fly(context.WithoutCancel(ctx), d, f, load)
	}
	f.users++
	return f
}

func (c *Cache) fly(ctx context.Context, d digest, f *flight, load Loader) {
	value, err := load(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	f.found, f.err = &entry{value: value}, err
	// A purge disowns the flight: what the KMS said before it is not kept.
	if c.flights[d] == f {
		delete(c.flights, d)
		if err == nil {
			f.found = c.store(d, value)
		}
	}
	close(f.done)
	f.leave()
}

func (c *Cache) await(ctx context.Context, f *flight) (Result, error) {
	var err error
	select {
	case <-f.done:
		err = f.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	defer f.leave()
	if err != nil {
		return Result{}, err
	}
	return f.found.result(false), nil
}

func (f *flight) leave() {
	if f.users--; f.users == 0 {
		f.found.value.Key.Wipe()
	}
}
