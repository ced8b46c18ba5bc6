package catalog

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"hooklane/internal/contract"
	"hooklane/internal/model"
)

const (
	// The tenants that nobody has asked for since the sweep before are dropped from memory. A sweep comes
	// each hour, or soon if memory has more than crowded tenants and endpoints together.
	crowded              = 250_000
	sweepInterval        = time.Hour
	crowdedSweepInterval = 5 * time.Second
)

// cache holds whole tenants: an endpoint that is not deleted is here exactly if its tenant is.
type cache struct {
	endpoints map[string]*Endpoint
	tenants   map[string]*tenant
	sweptAt   time.Time
}

type tenant struct {
	model.Tenant
	endpoints []*Endpoint // replaced on a change, never changed in place
	used      atomic.Bool // since the last sweep
}

func newCache() cache {
	return cache{endpoints: map[string]*Endpoint{}, tenants: map[string]*tenant{}, sweptAt: time.Now()}
}

// use reads before it writes, so that cores do not pass a busy tenant's memory back and forth.
func (t *tenant) use() {
	if !t.used.Load() {
		t.used.Store(true)
	}
}

// Endpoint returns an endpoint and its tenant's settings. The endpoint is nil if the topic does not name it.
// It may read the disk, unless the endpoint or its tenant has been asked for lately.
func (c *Catalog) Endpoint(id string) (*Endpoint, model.Tenant) {
	if e, settings := c.cachedEndpoint(id); e != nil {
		return e, settings
	}
	c.applying.RLock()
	defer c.applying.RUnlock()
	if c.store == nil {
		return nil, model.Tenant{}
	}
	found := c.store.entry(id)
	if found.revision == 0 {
		return nil, model.Tenant{}
	}
	settings, _ := c.load(found.tenant)
	if !found.deleted {
		return c.cachedEndpoint(id)
	}
	deleted := &model.Endpoint{Tenant: found.tenant, Status: model.StatusDeleted}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.newEndpoint(id, found.revision, deleted, nil), settings
}

func (c *Catalog) cachedEndpoint(id string) (*Endpoint, model.Tenant) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	e := c.endpoints[id]
	if e == nil {
		return nil, model.Tenant{}
	}
	t := c.tenants[e.Tenant]
	t.use()
	return e, t.Tenant
}

// Tenant returns a tenant's settings, and its endpoints that are not deleted. The caller must not change the slice.
func (c *Catalog) Tenant(id string) (model.Tenant, []*Endpoint) {
	if settings, endpoints, found := c.cachedTenant(id); found {
		return settings, endpoints
	}
	c.applying.RLock()
	defer c.applying.RUnlock()
	if c.store == nil {
		return model.Tenant{}, nil
	}
	return c.load(id)
}

func (c *Catalog) cachedTenant(id string) (_ model.Tenant, _ []*Endpoint, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	t := c.tenants[id]
	if t == nil {
		return model.Tenant{}, nil, false
	}
	t.use()
	return t.Tenant, t.endpoints, true
}

// load needs a share of c.applying, which also keeps all that newEndpoint reads from changing.
func (c *Catalog) load(id string) (model.Tenant, []*Endpoint) {
	if settings, endpoints, found := c.cachedTenant(id); found {
		return settings, endpoints
	}
	t := new(tenant)
	c.store.eachRecordOf(id, func(record *model.Config) {
		if e := record.Endpoint; e != nil {
			t.endpoints = append(t.endpoints, c.newEndpoint(record.ID, record.Revision, e, contract.NewFormat(e.Format)))
		} else {
			t.Tenant = *record.Tenant
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	t = cmp.Or(c.tenants[id], t) // another load may have been quicker
	t.use()
	c.tenants[strings.Clone(id)] = t // the id may point into a record
	for _, e := range t.endpoints {
		c.endpoints[e.ID] = e
	}
	return t.Tenant, t.endpoints
}

func (c *Catalog) newEndpoint(id string, revision int64, settings *model.Endpoint, format *contract.Format) *Endpoint {
	e := Endpoint{ID: id, Endpoint: *settings, CompiledFormat: format, ownRevision: revision, ownStatus: settings.Status}
	if e.Placement == nil {
		partitions := int32(1)
		if m := c.marker.Marker; m != nil {
			partitions = max(partitions, m.Partitions)
		}
		e.Placement = new(model.HashedPlacement(id, partitions))
	}
	return e.under(c.sending)
}

// replace gives a tenant that is in memory new revisions of some endpoints, in the order in which they came.
func (c *cache) replace(t *tenant, changed []*Endpoint) {
	for _, e := range changed {
		c.endpoints[e.ID] = e
		if e.Status == model.StatusDeleted {
			delete(c.endpoints, e.ID)
		}
	}
	isOld := func(e *Endpoint) bool { return c.endpoints[e.ID] != e }
	t.endpoints = slices.DeleteFunc(slices.Concat(t.endpoints, changed), isOld)
}

// applySending makes a new revision of every endpoint in memory.
func (c *Catalog) applySending() {
	for _, t := range c.tenants {
		t.endpoints = slices.Clone(t.endpoints)
		for i, e := range t.endpoints {
			t.endpoints[i] = e.under(c.sending)
			c.endpoints[e.ID] = t.endpoints[i]
		}
	}
	c.changed = Changes{Everything: true}
}

// sweep drops the tenants that are not in use, if it is time. The caller holds both locks.
func (c *cache) sweep(now time.Time) {
	interval := sweepInterval
	if len(c.tenants)+len(c.endpoints) > crowded {
		interval = crowdedSweepInterval
	}
	if now.Sub(c.sweptAt) < interval {
		return
	}
	c.sweptAt = now
	for id, t := range c.tenants {
		if t.used.Swap(false) {
			continue
		}
		for _, e := range t.endpoints {
			delete(c.endpoints, e.ID)
		}
		delete(c.tenants, id)
	}
}

func (c *Catalog) registerGauges() {
	if c.cfg.Metrics == nil {
		return
	}
	c.cfg.Metrics.NewGauge("hooklane_catalog_cached_endpoints", func() float64 {
		c.mu.RLock()
		defer c.mu.RUnlock()
		return float64(len(c.endpoints))
	})
	c.cfg.Metrics.NewGauge("hooklane_moving_endpoints", func() float64 {
		c.mu.RLock()
		defer c.mu.RUnlock()
		return float64(len(c.moving))
	})
}
