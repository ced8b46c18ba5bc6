package catalog

import (
	"context"
	"errors"
	"fmt"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// Config says what to follow, and what its marker must agree with.
type Config struct {
	Stream     stream.Stream
	Topic      string
	MasterKey  string // the fingerprint
	Partitions int32  // of the deliveries topic
}

// Run follows the topic until ctx ends. It stops at a record that it cannot
// read: routing without it could send an event to the wrong place, or nowhere.
func (c *Catalog) Run(ctx context.Context) error {
	reader, err := c.cfg.Stream.Follow(ctx, c.cfg.Topic, stream.AtBeginning)
	if err != nil {
		return err
	}
	for err == nil {
		var records []stream.Record
		if records, err = reader.Poll(ctx); err == nil {
			err = c.apply(records)
		}
	}
	return errors.Join(err, reader.Close())
}

func (c *Catalog) apply(records []stream.Record) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range records {
		if r.Value != nil { // a tombstone only clears away a revision that a higher one has replaced
			if err := c.put(r.Value); err != nil {
				return fmt.Errorf("%s at offset %d: %w", c.cfg.Topic, r.Offset, err)
			}
		}
		c.next = r.Offset + 1
	}
	close(c.advanced)
	c.advanced = make(chan struct{})
	select {
	case c.changes <- struct{}{}:
	default:
	}
	return nil
}

func (c *Catalog) put(value []byte) error {
	record, err := model.DecodeConfig(value)
	if err != nil {
		return err
	}
	switch record.Kind {
	case model.ConfigEndpoint:
		c.putEndpoint(&Endpoint{ID: record.ID, Revision: record.Revision, Endpoint: *record.Endpoint})
	case model.ConfigTenant:
		c.putTenant(record.ID, record.Revision, *record.Tenant)
	case model.ConfigMarker:
		if m := record.Marker; m.MasterKey != c.cfg.MasterKey {
			return errors.New("the topic is sealed with another master key: give this node the API's --master-key")
		} else if m.Partitions != c.cfg.Partitions {
			return fmt.Errorf("the cluster has %d partitions, but --partitions is %d", m.Partitions, c.cfg.Partitions)
		}
		c.complete = true
	}
	return nil
}

// Sync returns once the catalog is complete and holds every change that the API
// had confirmed before the call.
func (c *Catalog) Sync(ctx context.Context) error {
	ends, err := c.cfg.Stream.Ends(ctx, c.cfg.Topic)
	if err != nil {
		return err
	}
	end := ends[stream.Partition{Topic: c.cfg.Topic}]
	for {
		c.mu.RLock()
		done, advanced := c.complete && c.next >= end, c.advanced
		c.mu.RUnlock()
		if done {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
