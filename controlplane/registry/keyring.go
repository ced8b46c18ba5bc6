package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// Operator keys are checked against a copy in memory, because they publish tens of thousands of events a second,
// and must go on doing so while the database is down. The copy follows the database. While that does not answer,
// it follows the config topic. So a replica that starts during the outage knows the keys, and one that alone is
// cut off from the database still hears of a revocation.

const (
	keysInterval = 250 * time.Millisecond
	// keysTopicTimeout is how long the topic is read before the database is tried again.
	keysTopicTimeout = 5 * time.Second
)

type keyring struct {
	mu     sync.RWMutex
	byID   map[string]OperatorKey // with the revoked keys, so that a late record cannot bring one back
	idOf   map[[sha256.Size]byte]string
	loaded int64 // the highest revision that was read from the database
}

func newKeyring() *keyring {
	return &keyring{byID: map[string]OperatorKey{}, idOf: map[[sha256.Size]byte]string{}}
}

// put needs the lock.
func (ring *keyring) put(k OperatorKey) {
	if ring.byID[k.ID].revision >= k.revision {
		return
	}
	ring.byID[k.ID] = k
	if k.OperatorKey != nil && len(k.Hash) == sha256.Size {
		ring.idOf[[sha256.Size]byte(k.Hash)] = k.ID
	}
}

// OperatorKeyByHash returns the key whose token has a SHA-256, even if it has expired.
func (r *Registry) OperatorKeyByHash(ctx context.Context, hash [sha256.Size]byte) (OperatorKey, error) {
	return r.findKey(ctx, func() string { return r.keys.idOf[hash] })
}

// OperatorKeyByID is OperatorKeyByHash for a key's id.
func (r *Registry) OperatorKeyByID(ctx context.Context, id string) (OperatorKey, error) {
	return r.findKey(ctx, func() string { return id })
}

// findKey asks the database only for a key that it has not heard of, which another replica may have just made.
func (r *Registry) findKey(ctx context.Context, id func() string) (_ OperatorKey, err error) {
	find := func() OperatorKey {
		r.keys.mu.RLock()
		defer r.keys.mu.RUnlock()
		return r.keys.byID[id()]
	}
	k := find()
	if k.ID == "" {
		err = r.loadKeys(fair.WithParty(ctx, "unknown keys"))
		k = find()
	}
	if k.OperatorKey == nil {
		return k, cmp.Or(err, ErrNoOperatorKey)
	}
	return k, nil
}

// loadKeys reads the keys that have changed.
func (r *Registry) loadKeys(ctx context.Context) error {
	ring := r.keys
	ring.mu.RLock()
	known := ring.loaded
	ring.mu.RUnlock()
	changed, err := operatorKeyRows.Select(ctx, r.ready, `WHERE revision > $1`, known)
	if len(changed) == 0 {
		return err
	}
	ring.mu.Lock()
	defer ring.mu.Unlock()
	for _, k := range changed {
		ring.put(k)
		ring.loaded = max(ring.loaded, k.revision)
	}
	return nil
}

// followKeys keeps the copy up to date until ctx ends.
func (r *Registry) followKeys(ctx context.Context) error {
	ctx = fair.WithParty(ctx, "operator keys")
	var topic *stream.Follower
	closeTopic := func() {
		if topic != nil {
			_ = topic.Close() // it has only read
			topic = nil
		}
	}
	defer closeTopic()
	for {
		var err error
		if r.loadKeys(ctx) == nil {
			closeTopic()
		} else if topic == nil {
			topic, err = stream.NewFollower(ctx, r.cfg.Stream, r.cfg.Names.Config, stream.AtBeginning, r.keys.putRecord)
		}
		if topic != nil {
			reading, cancel := context.WithTimeout(ctx, keysTopicTimeout)
			err = topic.CatchUp(reading)
			if err != nil && reading.Err() == nil {
				closeTopic()
			}
			cancel()
		}
		if err != nil && ctx.Err() == nil {
			r.cfg.Logger.Debug("cannot read the operator keys from the config topic", "error", err)
		}
		if task.Sleep(ctx, keysInterval) != nil {
			return nil
		}
	}
}

// putRecord takes any record of the config topic.
func (ring *keyring) putRecord(r *stream.Record) error {
	if r.Value == nil || !bytes.Contains(r.Key, []byte("/"+model.ConfigOperatorKey+"/")) {
		return nil
	}
	c, err := model.DecodeConfig(r.Value)
	if err == nil && c.Kind == model.ConfigOperatorKey {
		ring.mu.Lock()
		defer ring.mu.Unlock()
		ring.put(OperatorKey{c.ID, c.OperatorKey, c.Revision})
	}
	return err
}
