package stream

import (
	"context"
	"errors"
	"sync"
)

// Committer commits a member's progress beside its reading. A commit may fail or
// time out: its offsets then go with the next one, or their records are read again.
// The functions must be safe to call beside the reading, and must not wait for I/O.
type Committer struct {
	Uncommitted func() Progress // returns what the Committer may keep
	Confirm     func(Progress)  // is given what was stored
	Forget      func([]Partition)
	Failed      func(error)

	turn sync.Mutex // held through a commit, so that none is confirmed after its partitions have gone

	mu        sync.Mutex
	revoking  bool
	interrupt context.CancelFunc // ends the latest Commit
}

// Commit stores the progress so far. It gives way to Revoke.
func (c *Committer) Commit(ctx context.Context, member Member) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.turn.Lock()
	defer c.turn.Unlock()
	c.mu.Lock()
	c.interrupt = cancel
	revoking := c.revoking
	c.mu.Unlock()
	if !revoking {
		c.commit(ctx, member)
	}
}

// Revoke is the last step of a Group's Revoked. It commits, unless the partitions
// are lost, and forgets them. It does not wait for an answer to an earlier commit.
func (c *Committer) Revoke(ctx context.Context, member Member, partitions []Partition, lost bool) {
	c.setRevoking(true)
	defer c.setRevoking(false)
	c.turn.Lock()
	defer c.turn.Unlock()
	if !lost {
		c.commit(ctx, member)
	}
	c.Forget(partitions)
}

func (c *Committer) setRevoking(revoking bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.revoking = revoking
	if revoking && c.interrupt != nil {
		c.interrupt()
	}
}

func (c *Committer) commit(ctx context.Context, member Member) {
	progress := c.Uncommitted()
	if len(progress.Offsets) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	err := member.Commit(ctx, progress.Offsets, progress.Bookmarks...)
	if err == nil {
		c.Confirm(progress)
	} else if !errors.Is(err, context.Canceled) {
		c.Failed(err)
	}
}
