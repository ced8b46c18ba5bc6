package egress

// pool holds the idle connections. Each is in two lists, both in order of last
// use: one of all connections, to evict from, and one of its origin's, to reuse
// from. The links live in the connections, so that nothing is allocated.
type pool struct {
	len            int
	oldest, newest *conn
	top            map[origin]*conn // the newest of each origin
}

// links is a connection's place in one list.
type links struct{ older, newer *conn }

func (p *pool) put(c *conn) {
	c.pooled = true
	p.len++

	c.inAll.older, p.newest = p.newest, c
	if older := c.inAll.older; older != nil {
		older.inAll.newer = c
	} else {
		p.oldest = c
	}

	c.inOrigin.older, p.top[c.origin] = p.top[c.origin], c
	if older := c.inOrigin.older; older != nil {
		older.inOrigin.newer = c
	}
}

// takeNewest returns nil if the origin has no idle connection.
func (p *pool) takeNewest(o origin) *conn {
	c := p.top[o]
	if c != nil {
		p.remove(c)
	}
	return c
}

// takeOldest must not be called on an empty pool.
func (p *pool) takeOldest() *conn {
	c := p.oldest
	p.remove(c)
	return c
}

// remove does nothing if c is not in the pool.
func (p *pool) remove(c *conn) {
	if !c.pooled {
		return
	}
	all, own := c.inAll, c.inOrigin
	c.pooled, c.inAll, c.inOrigin = false, links{}, links{}
	p.len--

	if all.older != nil {
		all.older.inAll.newer = all.newer
	} else {
		p.oldest = all.newer
	}
	if all.newer != nil {
		all.newer.inAll.older = all.older
	} else {
		p.newest = all.older
	}

	if own.older != nil {
		own.older.inOrigin.newer = own.newer
	}
	switch {
	case own.newer != nil:
		own.newer.inOrigin.older = own.older
	case own.older != nil:
		p.top[c.origin] = own.older
	default:
		delete(p.top, c.origin)
	}
}
