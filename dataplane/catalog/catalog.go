// Package catalog is a node's copy of the config topic: the endpoints and tenants that it routes to and sends for,
// the event types, and the settings of all sending.
//
// # The problem
//
// There may be ten million endpoints, of which a few in a thousand are in use. Memory cannot hold them all, and
// reading them all from the topic takes minutes. So the copy is on the disk, with the position that it has reached,
// and a node that starts again reads only what came after that. Memory holds the tenants that are in use.
//
// # Invariants
//
//   - The highest revision of an object wins, in whatever order revisions arrive.
//   - A deleted endpoint is remembered until its record leaves the topic, so that a late write cannot bring it back.
//   - The topic is the truth. A copy that cannot be shown to belong to it is thrown away (follow.go).
//   - A look-up never answers "none" because the disk has failed. Events would be dropped for that.
//
// # The steps
//
//  1. follow.go reads the topic, and apply.go writes each poll's records to the store (store.go) in one batch.
//  2. It changes the tenants that are in memory to match, and tells the dispatcher what has changed.
//  3. A look-up that misses loads the tenant with all its endpoints, which one scan finds (cache.go).
package catalog

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"hooklane/internal/cancellation"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

// Endpoint is an endpoint as of one revision. It never changes, and its Placement is never nil. Pausing all
// sending shows here as a new revision of each endpoint, in which it is paused.
// So does an egress list that leaves this node no address.
type Endpoint struct {
	ID       string
	Revision int64
	model.Endpoint
	CompiledFormat *contract.Format // its payload format, compiled

	ownRevision int64
	ownStatus   model.Status
}

// sending is the state of all sending.
type sending struct {
	pauseRevision, egressRevision int64
	paused, lacksEgressAddress    bool
}

// under returns e as the state of all sending makes it.
func (e Endpoint) under(s sending) *Endpoint {
	e.Revision, e.Status = max(e.ownRevision, s.pauseRevision, s.egressRevision), e.ownStatus
	if (s.paused || s.lacksEgressAddress) && e.Status == model.StatusEnabled {
		e.Status = model.StatusPaused
	}
	return &e
}

// Changes says whose settings may have changed.
type Changes struct {
	Everything bool // the sets are then empty
	Endpoints  map[string]bool
	Tenants    map[string]bool
}

// Catalog is safe for concurrent use.
type Catalog struct {
	cfg           Config
	cancellations cancellation.Index
	changes       chan struct{}

	// applying is held while the store changes, and is shared by the loads. So a load never puts an old state in
	// memory, and those who find what they want in memory do not wait for the disk. It is taken before mu.
	applying sync.RWMutex
	store    *store // nil until Run has opened it
	position position

	mu sync.RWMutex
	cache
	types    contract.Catalog
	moving   map[string]int32 // the new partitions of the endpoints that are moving
	homes    model.Config
	changed  Changes
	sending  sending
	origin   string        // the identity of the topic
	marker   model.Config  // the newest; until there is one, the catalog is not complete
	next     int64         // the offset after the last record applied
	advanced chan struct{} // closed and replaced when next moves
	synced   time.Time     // it has every change that was confirmed before this
}

// New returns an empty Catalog, which Run fills. It must be closed.
func New(cfg Config) *Catalog {
	c := &Catalog{
		cfg: cfg, cache: newCache(), moving: map[string]int32{}, changed: Changes{Everything: true},
		changes: make(chan struct{}, 1), advanced: make(chan struct{}),
	}
	c.registerGauges()
	return c
}

// Close releases the disk. Run must have returned, and no look-up may follow.
func (c *Catalog) Close() error {
	c.applying.Lock()
	defer c.applying.Unlock()
	if c.store == nil {
		return nil
	}
	return c.store.close()
}

// Types returns the operator's event types.
func (c *Catalog) Types() contract.Catalog {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.types
}

// Cancellations returns the cancellations, which change as the topic is read.
// Each change also shows in Changed, for the tenants that it may concern.
func (c *Catalog) Cancellations() *cancellation.Index { return &c.cancellations }

// LacksEgressAddress reports whether the egress list leaves this node no address.
func (c *Catalog) LacksEgressAddress() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.sending.lacksEgressAddress
}

// Paused reports whether the operator has paused all sending.
func (c *Catalog) Paused() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.sending.paused
}

// Homes returns the partitions' home regions. It is empty until partitions are added or a region is used.
// The caller must not change it.
func (c *Catalog) Homes() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.homes.Homes
}

// Partitions returns how many partitions the endpoints are in.
func (c *Catalog) Partitions() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return max(len(c.homes.Homes), int(cmp.Or(c.marker.Marker, new(model.Marker)).Partitions))
}

// Moving returns the endpoints that are moving, each with its new partition. The control plane keeps them few.
func (c *Catalog) Moving() map[string]int32 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.moving)
}

// Synced returns when the latest Sync that succeeded began.
func (c *Catalog) Synced() time.Time {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.synced
}

// Read returns how far into the topic the catalog has come.
func (c *Catalog) Read() int64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.next
}

// Changes signals its one reader to call Changed.
func (c *Catalog) Changes() <-chan struct{} { return c.changes }

// Changed returns what has changed since the last call.
func (c *Catalog) Changed() Changes {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := c.changed
	c.changed = Changes{}
	return changed
}

// note adds a name to one of the sets. If nobody takes them, they do not grow for ever.
func (c *Changes) note(set *map[string]bool, name string) {
	const maxNames = 100_000
	switch {
	case c.Everything:
	case len(*set) == maxNames:
		*c = Changes{Everything: true}
	case *set == nil:
		*set = map[string]bool{name: true}
	default:
		(*set)[name] = true
	}
}
