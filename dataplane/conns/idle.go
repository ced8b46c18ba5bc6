package conns

// idleList holds the idle connections of one kind. Each is in two lists, both in order of last use: the list of all
// connections, to evict from, and the list of its origin, to reuse from. The links are fields of the
// connections, so that adding and removing allocate nothing.
type idleList struct {
	len    int
	root   Conn             // joins the two ends of the list of all connections into a ring
	newest map[origin]*Conn // the head of each origin's list
}

// links is a connection's place in one list.
type links struct{ older, newer *Conn }

func (c *Conn) isIdle() bool { return c.inAll.newer != nil }

func (l *idleList) init() {
	l.root.inAll = links{&l.root, &l.root}
	l.newest = map[origin]*Conn{}
}

// oldest must not be called on an empty list.
func (l *idleList) oldest() *Conn { return l.root.inAll.newer }

func (l *idleList) add(c *Conn) {
	l.len++

	c.inAll = links{older: l.root.inAll.older, newer: &l.root}
	c.inAll.older.inAll.newer = c
	l.root.inAll.older = c

	c.inOrigin = links{older: l.newest[c.Route.origin]}
	l.newest[c.Route.origin] = c
	if older := c.inOrigin.older; older != nil {
		older.inOrigin.newer = c
	}
}

// remove does nothing if c is not idle.
func (l *idleList) remove(c *Conn) {
	if !c.isIdle() {
		return
	}
	all, own := c.inAll, c.inOrigin
	c.inAll, c.inOrigin = links{}, links{}
	l.len--

	all.older.inAll.newer = all.newer
	all.newer.inAll.older = all.older

	if own.older != nil {
		own.older.inOrigin.newer = own.newer
	}
	switch {
	case own.newer != nil:
		own.newer.inOrigin.older = own.older
	case own.older != nil:
		l.newest[c.Route.origin] = own.older
	default:
		delete(l.newest, c.Route.origin)
	}
}
