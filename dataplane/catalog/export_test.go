package catalog

import "time"

// Maintain lets a test be at another time.
func (c *Catalog) Maintain(now time.Time) error { return c.maintain(now, false) }

// Cached counts the endpoints in memory.
func (c *Catalog) Cached() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.endpoints)
}
