package stream

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// commitTimeout bounds how long a coordinator that is down can hold up a rebalance.
const commitTimeout = 5 * time.Second

// Tracker knows which of a Consumer's records are finished. Its methods are called one at a time,
// but beside the Consumer's other callbacks.
type Tracker interface {
	// Uncommitted returns the progress that no commit has stored yet. The caller may keep the result.
	Uncommitted() Progress
	// Confirm is given the progress that a commit has stored. More may have been finished since.
	Confirm(stored Progress)
	// Forget drops the progress of partitions that have moved away.
	Forget(partitions []Partition)
}

// committer commits a member's progress. A commit may fail or time out. Its offsets
// then go with the next commit, or their records are read again.
type committer struct {
	tracker Tracker
	before  func(context.Context, Progress) error // may be nil
	failed  func(error)
	trimmer *Trimmer // may be nil

	// committing is held through a commit, so that no commit is confirmed after its partitions have gone.
	committing sync.Mutex

	// Each side sets its own field before it reads the other's, so a commit is either skipped or interrupted.
	revoking  atomic.Bool
	interrupt atomic.Pointer[context.CancelFunc] // ends the latest call of commit
}

// commit stores the progress so far, and reports whether there was any. It gives way to revoke.
func (c *committer) commit(ctx context.Context, member Member) (tried bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.committing.Lock()
	defer c.committing.Unlock()
	c.interrupt.Store(&cancel)
	return !c.revoking.Load() && c.store(ctx, member)
}

// revoke commits, unless the partitions are lost, and forgets them. It does not
// wait for the answer to an earlier commit.
func (c *committer) revoke(ctx context.Context, member Member, partitions []Partition, lost bool) {
	c.revoking.Store(true)
	defer c.revoking.Store(false)
	if interrupt := c.interrupt.Load(); interrupt != nil {
		(*interrupt)()
	}
	c.committing.Lock()
	defer c.committing.Unlock()
	if !lost {
		c.store(ctx, member)
	}
	c.tracker.Forget(partitions)
}

func (c *committer) store(ctx context.Context, member Member) (tried bool) {
	progress := c.tracker.Uncommitted()
	if len(progress.Offsets) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	var err error
	if c.before != nil {
		err = c.before(ctx, progress)
	}
	if err == nil {
		err = member.Commit(ctx, progress.Offsets, progress.Bookmarks...)
	}
	if err == nil {
		c.tracker.Confirm(progress)
		if c.trimmer != nil {
			c.trimmer.note(progress.Offsets)
		}
	} else if !errors.Is(err, context.Canceled) {
		c.failed(err)
	}
	return true
}
