// Package catalog is a node's copy of the config topic: the endpoints and
// tenants that it routes to and sends for, and the event types.
//
// The highest revision of an object wins, in whatever order revisions arrive.
// Deleted endpoints are remembered, so that a late write cannot bring an endpoint back.
package catalog

import (
	"cmp"
	"slices"
	"sync"

	"hooklane/internal/cancellation"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

// Endpoint is an endpoint as of one revision. It never changes. Pausing all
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

type tenant struct {
	model.Tenant
	revision  int64
	endpoints []*Endpoint // those not deleted; replaced on a change, never changed in place
}

// Catalog is safe for concurrent use.
type Catalog struct {
	cfg           Config
	cancellations cancellation.Index

	mu        sync.RWMutex
	endpoints map[string]*Endpoint
	tenants   map[string]tenant
	types     contract.Catalog
	changed   map[string]struct{}
	changes   chan struct{}
	sending   sending
	origin    string        // the identity of the topic
	marker    model.Config  // the newest; until there is one, the catalog is not complete
	next      int64         // the offset after the last record applied
	advanced  chan struct{} // closed and replaced when next moves
}

// New returns an empty Catalog, which Run fills.
func New(cfg Config) *Catalog {
	return &Catalog{
		cfg: cfg, endpoints: map[string]*Endpoint{}, tenants: map[string]tenant{},
		changed: map[string]struct{}{}, changes: make(chan struct{}, 1), advanced: make(chan struct{}),
	}
}

// Endpoint returns an endpoint and its tenant's settings. The endpoint is nil if
// the topic has not named it.
func (c *Catalog) Endpoint(id string) (*Endpoint, model.Tenant) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	e := c.endpoints[id]
	if e == nil {
		return nil, model.Tenant{}
	}
	return e, c.tenants[e.Tenant].Tenant
}

// Tenant returns a tenant's settings and endpoints. The caller must not change the slice.
func (c *Catalog) Tenant(id string) (model.Tenant, []*Endpoint) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	t := c.tenants[id]
	return t.Tenant, t.endpoints
}

// Types returns the operator's event types.
func (c *Catalog) Types() contract.Catalog {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.types
}

// Cancellations returns the cancellations, which change as the topic is read.
// Each change also shows in Changed, for the endpoints that it may concern.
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

// Changes signals its one reader to call Changed.
func (c *Catalog) Changes() <-chan struct{} { return c.changes }

// Changed returns the ids of the endpoints whose settings, or whose tenant's,
// have changed since the last call.
func (c *Catalog) Changed() map[string]struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := c.changed
	c.changed = map[string]struct{}{}
	return changed
}

func (c *Catalog) putEndpoint(id string, revision int64, settings *model.Endpoint) {
	if old := c.endpoints[id]; old != nil && old.ownRevision >= revision {
		return
	}
	e := Endpoint{
		ID: id, Endpoint: *settings, CompiledFormat: contract.NewFormat(settings.Format),
		ownRevision: revision, ownStatus: settings.Status,
	}.under(c.sending)
	c.endpoints[e.ID], c.changed[e.ID] = e, struct{}{}
	t := c.tenants[e.Tenant]
	t.endpoints = slices.DeleteFunc(slices.Clone(t.endpoints), func(old *Endpoint) bool { return old.ID == e.ID })
	if e.Status != model.StatusDeleted {
		t.endpoints = append(t.endpoints, e)
	}
	c.tenants[e.Tenant] = t
}

func (c *Catalog) putTenant(id string, revision int64, settings model.Tenant) {
	t := c.tenants[id]
	if t.revision >= revision {
		return
	}
	// An API replica of an older release writes the tenant without its erasure.
	settings.Erasure = cmp.Or(settings.Erasure, t.Erasure)
	t.Tenant, t.revision = settings, revision
	c.tenants[id] = t
	for _, e := range t.endpoints {
		c.changed[e.ID] = struct{}{}
	}
}

func (c *Catalog) putCancellation(rule cancellation.Rule) {
	c.cancellations.Put(rule)
	if rule.Tenant != "" {
		for _, e := range c.tenants[rule.Tenant].endpoints {
			c.changed[e.ID] = struct{}{}
		}
		return
	}
	for id := range c.endpoints {
		c.changed[id] = struct{}{}
	}
}

func (c *Catalog) putPause(revision int64, paused bool) {
	if c.sending.pauseRevision < revision {
		c.sending.pauseRevision, c.sending.paused = revision, paused
		c.applySending()
	}
}

func (c *Catalog) putEgress(revision int64, list model.EgressIPs) {
	if c.sending.egressRevision < revision {
		c.sending.egressRevision, c.sending.lacksEgressAddress = revision, c.cfg.Publish != nil && !c.cfg.Publish(list)
		c.applySending()
	}
}

func (c *Catalog) applySending() {
	for id, e := range c.endpoints {
		c.endpoints[id], c.changed[id] = e.under(c.sending), struct{}{}
	}
	for id, t := range c.tenants {
		t.endpoints = slices.Clone(t.endpoints)
		for i, e := range t.endpoints {
			t.endpoints[i] = c.endpoints[e.ID]
		}
		c.tenants[id] = t
	}
}
