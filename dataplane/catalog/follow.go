package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/internal/cancellation"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	// watchInterval is how often an idle node makes sure that the topic is still there.
	watchInterval = time.Second
	// staleEndGrace is how long the topic may seem shorter than it was. A broker that
	// was frozen or cut off goes on answering as the leader until it hears of the new one.
	staleEndGrace = 15 * time.Second
	staleEndPause = 250 * time.Millisecond
)

var errLost = errors.New("so this node stops rather than route by what it read there; " +
	"run `hooklane config rebuild`, and then start it again")

// Config says what to follow, and what its marker must agree with.
type Config struct {
	Stream     stream.Stream
	Topic      string
	MasterKeys []string // their fingerprints; none for a reader that unseals nothing
	Partitions int32    // of the deliveries topic; 0 for a reader that owns none

	// Publish is given each new egress list, and reports whether the node can send
	// under it. It must not call the Catalog. It is nil for a reader that sends nothing.
	Publish func(model.EgressIPs) bool
}

// Run follows the topic until ctx ends. It stops at a record that it cannot
// read: routing without it could send an event to the wrong place, or nowhere.
// It also stops if the topic is deleted or recreated. What it holds may then be
// ahead of a restored database, so only a new Catalog can be trusted.
func (c *Catalog) Run(ctx context.Context) error {
	identity, err := c.identity(ctx)
	if err != nil {
		return err
	}
	c.origin = identity
	reader, err := c.cfg.Stream.Follow(ctx, c.cfg.Topic, stream.AtBeginning)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.read(ctx, reader) })
	if identity != "" {
		group.Go(func() error { return c.watch(ctx) })
	}
	err = group.Wait()
	if errors.Is(err, errLost) {
		c.mu.Lock()
		c.marker = model.Config{}
		c.mu.Unlock()
	}
	return errors.Join(err, reader.Close())
}

// read applies nothing from another topic than c.origin, so Sync cannot succeed on a recreated topic that is longer.
func (c *Catalog) read(ctx context.Context, reader stream.Reader) error {
	for {
		records, err := reader.Poll(ctx)
		if err == nil {
			err = c.checkIdentity(ctx)
		} else if ctx.Err() == nil {
			err = cmp.Or(c.checkOrigin(ctx), err) // the loss says more than the error that it caused
		}
		if err == nil {
			err = c.apply(records)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Catalog) watch(ctx context.Context) error {
	for task.Sleep(ctx, watchInterval) == nil {
		if err := c.checkOrigin(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (c *Catalog) checkOrigin(ctx context.Context) error {
	if err := c.checkIdentity(ctx); err != nil {
		return err
	}
	_, err := c.end(ctx)
	return err
}

func (c *Catalog) checkIdentity(ctx context.Context) error {
	now, err := c.identity(ctx)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !stream.SameTopic(c.origin, now) {
		return fmt.Errorf("topic %s was made anew, %w", c.cfg.Topic, errLost)
	}
	if stream.HasTopicID(now) { // keep the first id that the topic is given, so that a second id is noticed
		c.origin = now
	}
	return nil
}

// identity is empty without a broker.
func (c *Catalog) identity(ctx context.Context) (string, error) {
	identity, err := c.cfg.Stream.Identity(ctx, c.cfg.Topic)
	return identity, lostIfMissing(err)
}

// lostIfMissing keeps the advice to rebuild from other faults, such as a permission that was taken away.
func lostIfMissing(err error) error {
	if errors.Is(err, stream.ErrNoTopic) {
		return fmt.Errorf("%w, %w", err, errLost)
	}
	return err
}

// end returns the topic's end, unless that stays behind what has been applied.
func (c *Catalog) end(ctx context.Context) (int64, error) {
	c.mu.RLock()
	applied := c.next
	c.mu.RUnlock()
	var behindSince time.Time
	for {
		ends, err := c.cfg.Stream.Ends(ctx, c.cfg.Topic)
		if end := ends[stream.Partition{Topic: c.cfg.Topic}]; err != nil || end >= applied {
			return end, lostIfMissing(err)
		}
		identity, err := c.identity(ctx)
		if err != nil {
			return 0, err
		}
		if behindSince.IsZero() {
			behindSince = time.Now()
		}
		// Without an id, only its length shows that a topic is new, and it may soon be as long as the old one.
		if !stream.HasTopicID(identity) || time.Since(behindSince) > staleEndGrace {
			return 0, fmt.Errorf("topic %s was made anew or has lost records, %w", c.cfg.Topic, errLost)
		}
		if err := task.Sleep(ctx, staleEndPause); err != nil {
			return 0, err
		}
	}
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
		c.putEndpoint(record.ID, record.Revision, record.Endpoint)
	case model.ConfigTenant:
		c.putTenant(record.ID, record.Revision, *record.Tenant)
	case model.ConfigType:
		c.types = c.types.With(record.ID, record.Revision, record.Type)
	case model.ConfigCancellation:
		c.putCancellation(cancellation.Rule{ID: record.ID, Revision: record.Revision, Cancellation: record.Cancellation})
	case model.ConfigSending:
		c.putPause(record.Revision, record.Paused)
	case model.ConfigEgress:
		c.putEgress(record.Revision, record.Egress)
	case model.ConfigMarker:
		m := record.Marker
		if !m.Completes(c.origin) || record.Revision < c.marker.Revision {
			break
		}
		if c.cfg.Partitions != 0 && m.Partitions != c.cfg.Partitions {
			return fmt.Errorf("the cluster has %d partitions, but --partitions is %d", m.Partitions, c.cfg.Partitions)
		}
		c.marker = record
	}
	return nil
}

// Sync returns once the catalog is complete and holds every change that the API
// had confirmed before the call. Only then can it judge the master key, since the
// topic may hold markers from before a rotation.
func (c *Catalog) Sync(ctx context.Context) error {
	end, err := c.end(ctx)
	if err != nil {
		return err
	}
	for {
		c.mu.RLock()
		marker, read, advanced := c.marker.Marker, c.next >= end, c.advanced
		c.mu.RUnlock()
		switch {
		case marker == nil || !read:
		case c.cfg.MasterKeys != nil && !slices.Contains(c.cfg.MasterKeys, marker.MasterKey):
			return fmt.Errorf("topic %s is sealed with another master key: give this node the API's --master-key", c.cfg.Topic)
		default:
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
