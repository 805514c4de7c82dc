package cache

// endings is a heap of all entries, with the first to expire on top. It lets one
// timer wipe them all on time, where a timer each would cost more than the keys.
type endings []*entry

func (h endings) Len() int           { return len(h) }
func (h endings) Less(i, j int) bool { return h[i].expires < h[j].expires }

func (h endings) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *endings) Push(x any) {
	e, _ := x.(*entry)
	e.index, *h = len(*h), append(*h, e)
}

func (h *endings) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return e
}

func (c *Cache) planReaping() {
	if len(c.endings) > 0 {
		c.reaper.Reset(c.end(c.endings[0]) - c.now())
	}
}

// reap wipes the entries that are at their end, and lets requests in between.
func (c *Cache) reap() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.endings) > 0 && c.end(c.endings[0]) <= c.now() {
		c.entries.Remove(c.endings[0].id)
		c.unlocked(func() {})
	}
	c.planReaping()
}
