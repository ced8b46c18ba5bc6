package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/sync/errgroup"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	// watchInterval is how often an idle node makes sure that the topic is still there.
	watchInterval    = time.Second
	maintainInterval = 5 * time.Second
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
	MasterKeys []string     // their fingerprints; none for a reader that unseals nothing
	Dir        string       // for the copy on the disk; empty for a temporary one
	Metrics    *metrics.Set // may be nil, as may Logger
	Logger     *slog.Logger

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
	if err := c.open(ctx, identity); err != nil {
		return err
	}
	from := stream.Position{Offset: c.position.Next, Epoch: c.position.Epoch}
	reader, err := c.cfg.Stream.ResumeAt(ctx, stream.Positions{{Topic: c.cfg.Topic}: from})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.read(ctx, reader) })
	group.Go(func() error { return c.keepUp(ctx) })
	if identity != "" {
		group.Go(func() error { return c.watch(ctx) })
	}
	err = group.Wait()
	if errors.Is(err, errLost) {
		c.applying.Lock()
		defer c.applying.Unlock()
		c.mu.Lock()
		c.marker = model.Config{}
		c.mu.Unlock()
		err = errors.Join(err, c.distrustStore())
	}
	return errors.Join(err, reader.Close())
}

// open opens the copy on the disk, and starts it anew unless it is a true copy of the topic's beginning.
func (c *Catalog) open(ctx context.Context, identity string) error {
	log := cmp.Or(c.cfg.Logger, slog.New(slog.DiscardHandler))
	s, err := openStore(c.cfg.Dir, log)
	if err != nil && c.cfg.Dir != "" {
		log.Warn("cannot open the copy of the config topic, so it is read anew", "error", err)
		if err = os.RemoveAll(c.cfg.Dir); err == nil {
			s, err = openStore(c.cfg.Dir, log)
		}
	}
	if err != nil {
		return err
	}
	p := s.position()
	trusted := p.Next > 0 && stream.SameTopic(p.Origin, identity) && stream.KeepsTombstonesSince(p.Current, time.Now())
	if trusted {
		if trusted, err = p.Marker.Holds(ctx, c.cfg.Stream, c.cfg.Topic, p.Next); err != nil {
			return errors.Join(lostIfMissing(err), s.close())
		}
	}
	if !trusted {
		if p.Next > 0 {
			log.Info("the copy of the config topic is too old or of another topic, so it is read anew")
		}
		if s, err = s.emptied(log); err != nil {
			return err
		}
		p = position{Version: storeVersion, Current: time.Now()}
	}
	p.Origin = identity

	c.applying.Lock()
	defer c.applying.Unlock()
	c.mu.Lock()
	c.store, c.position, c.origin = s, p, identity
	c.mu.Unlock()
	if trusted {
		c.publish(s.resident())
	}
	return nil
}

// distrustStore has the next start read the topic anew. The caller holds c.applying.
func (c *Catalog) distrustStore() error {
	batch := c.store.begin()
	defer batch.close()
	return batch.commit(new(position))
}

func (c *Catalog) keepUp(ctx context.Context) error {
	for task.Sleep(ctx, maintainInterval) == nil {
		// Sync says nothing of a topic that is incomplete or out of reach, and the others report its errors.
		syncing, cancel := context.WithTimeout(ctx, maintainInterval)
		caughtUp := c.Sync(syncing) == nil
		cancel()
		if err := c.maintain(time.Now(), caughtUp); err != nil {
			return err
		}
	}
	return ctx.Err()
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

// Sync returns once the catalog is complete and holds every change that the API
// had confirmed before the call. Only then can it judge the master key, since the
// topic may hold markers from before a rotation.
func (c *Catalog) Sync(ctx context.Context) error {
	began := time.Now()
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
			c.noteSynced(began)
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Catalog) noteSynced(began time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if began.After(c.synced) {
		c.synced = began
	}
}
