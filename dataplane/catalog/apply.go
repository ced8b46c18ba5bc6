package catalog

import (
	"cmp"
	"fmt"
	"time"

	"hooklane/internal/cancellation"
	"hooklane/internal/contract"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// apply stores some records of the topic, and then lets readers see them.
func (c *Catalog) apply(records []stream.Record) error {
	decoded, errs := make([]model.Config, len(records)), make([]error, len(records))
	task.InParts(len(records), 256, func(from, to int) {
		for i := from; i < to; i++ {
			if records[i].Value != nil {
				decoded[i], errs[i] = model.DecodeConfig(records[i].Value)
			}
		}
	})

	c.applying.Lock()
	defer c.applying.Unlock()
	batch := c.store.begin()
	defer batch.close()
	var news []*model.Config
	for i := range records {
		r, record := &records[i], &decoded[i]
		switch {
		case errs[i] != nil:
			return fmt.Errorf("%s at offset %d: %w", c.cfg.Topic, r.Offset, errs[i])
		case r.Value == nil:
			batch.forget(r.Key)
		case c.write(batch, record, r):
			news = append(news, record)
		}
		c.position.Highest = max(c.position.Highest, record.Revision)
		c.position.Next, c.position.Epoch = r.Offset+1, r.Epoch
	}
	if err := batch.commit(&c.position); err != nil {
		return err
	}
	c.publish(news)
	return nil
}

// write reports whether a record is worth publishing.
func (c *Catalog) write(batch *batch, record *model.Config, r *stream.Record) bool {
	switch record.Kind {
	case model.ConfigEndpoint:
		// Nearly every record has the highest revision so far, which spares a look at the disk.
		if record.Revision <= c.position.Highest && record.Revision <= batch.entry(record.ID).revision {
			return false
		}
		batch.putEndpoint(record, r.Value)
	case model.ConfigTenant:
		old := batch.tenant(record.ID)
		if record.Revision <= old.Revision {
			return false
		}
		// An API replica of an older release writes the tenant without its erasure.
		record.Tenant.Erasure = cmp.Or(record.Tenant.Erasure, old.Tenant.Erasure)
		batch.putTenant(record)
	case model.ConfigMarker:
		if !record.Marker.Completes(c.position.Origin) {
			return false
		}
		c.position.Marker = stream.AnchorOf(r)
		batch.putGlobal(record, r.Value)
	case model.ConfigPadding, model.ConfigOperatorKey:
		return false
	default:
		batch.putGlobal(record, r.Value)
	}
	return true
}

// publish changes what is in memory. The caller holds c.applying, without which no tenant comes or goes.
func (c *Catalog) publish(records []*model.Config) {
	formats := map[*model.Config]*contract.Format{} // compiled before the lock is taken
	for _, record := range records {
		if e := record.Endpoint; e != nil && e.Format != nil && c.tenants[e.Tenant] != nil {
			formats[record] = contract.NewFormat(e.Format)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, record := range records {
		c.publishOne(record)
	}
	changed := map[*tenant][]*Endpoint{}
	for _, record := range records {
		if e := record.Endpoint; e != nil && c.tenants[e.Tenant] != nil {
			t := c.tenants[e.Tenant]
			changed[t] = append(changed[t], c.newEndpoint(record.ID, record.Revision, e, formats[record]))
		}
	}
	for t, endpoints := range changed {
		c.replace(t, endpoints)
	}

	c.next = c.position.Next
	close(c.advanced)
	c.advanced = make(chan struct{})
	select {
	case c.changes <- struct{}{}:
	default:
	}
}

func (c *Catalog) publishOne(record *model.Config) {
	switch record.Kind {
	case model.ConfigEndpoint:
		c.changed.note(&c.changed.Endpoints, record.ID)
		delete(c.moving, record.ID)
		if p := record.Endpoint.Placement; p != nil && p.Moving {
			c.moving[record.ID] = p.Partition
		}
	case model.ConfigTenant:
		c.changed.note(&c.changed.Tenants, record.ID)
		if t := c.tenants[record.ID]; t != nil {
			t.Tenant = *record.Tenant
		}
	case model.ConfigType:
		c.types = c.types.With(record.ID, record.Revision, record.Type)
	case model.ConfigCancellation:
		c.putCancellation(cancellation.Rule{ID: record.ID, Revision: record.Revision, Cancellation: record.Cancellation})
	case model.ConfigSending:
		c.putPause(record.Revision, record.Paused)
	case model.ConfigEgress:
		c.putEgress(record.Revision, record.Egress)
	case model.ConfigHomes:
		if record.Revision > c.homes.Revision {
			c.homes = *record
		}
	case model.ConfigMarker:
		if c.marker.Marker == nil { // what was loaded so far has no true placement
			c.cache = newCache()
		}
		if record.Revision >= c.marker.Revision {
			c.marker = *record
		}
	}
}

func (c *Catalog) putCancellation(rule cancellation.Rule) {
	c.cancellations.Put(rule)
	if rule.Tenant != "" {
		c.changed.note(&c.changed.Tenants, rule.Tenant)
	} else {
		c.changed = Changes{Everything: true}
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

// maintain is called every few seconds. caughtUp says that the catalog had all of the topic a moment ago.
func (c *Catalog) maintain(now time.Time, caughtUp bool) error {
	const renewAfter = 10 * time.Minute
	c.applying.Lock()
	defer c.applying.Unlock()
	c.mu.Lock()
	c.sweep(now)
	c.mu.Unlock()
	// A copy that has gone stale, as on a node that was frozen for hours, stays so.
	if p := &c.position; caughtUp && now.Sub(p.Current) >= renewAfter && stream.KeepsTombstonesSince(p.Current, now) {
		p.Current = now
		batch := c.store.begin()
		defer batch.close()
		if err := batch.commit(p); err != nil {
			return err
		}
	}
	return c.store.flush()
}
