package cache

// A group is all that the cache has, or is getting, under one master key.
type group struct {
	key     masterKey
	members map[digest]struct{}
	flights map[digest]*flight
	// holds counts the entries, loads and fills. At zero the group goes.
	holds int
	// dropped tells loads and fills that what the KMS said before is void.
	dropped bool
}

func (c *Cache) hold(id ID) *group {
	g := c.groups[id.masterKey()]
	if g == nil {
		g = &group{key: id.masterKey(), members: map[digest]struct{}{}, flights: map[digest]*flight{}}
		c.groups[g.key] = g
	}
	g.holds++
	return g
}

func (c *Cache) release(g *group) {
	if g.holds--; g.holds == 0 && !g.dropped {
		delete(c.groups, g.key)
	}
}

// drop voids whatever the cache has, or is getting, under a master key.
func (c *Cache) drop(key masterKey) {
	g := c.groups[key]
	if g == nil {
		return
	}
	g.dropped = true
	delete(c.groups, g.key)
	for d := range g.members {
		c.entries.Remove(d)
	}
}
