package stream

import (
	"context"
	"errors"
	"time"

	"hooklane/internal/task"
)

// CommitInterval is how often a Consumer commits. After a crash, about this much work is repeated.
const CommitInterval = time.Second

// Consumer is the loop of one member of a consumer group. Intake, dispatch and the recorder all run on it.
//
// The steps of Run are:
//
//  1. Join the group.
//  2. Poll, and hand the records to Handle. Handle need not finish them: the Tracker says what is finished.
//  3. Commit the finished offsets every second. A commit that fails goes with the next one.
//  4. When partitions move away, call Revoked, commit what it has finished, and forget the partitions.
//  5. To stop, end the polling and leave the group, which is step 4 for every partition.
//
// Only what the Tracker reports is ever committed, so a record is read again unless it was finished.
type Consumer struct {
	Stream Stream
	Group  string
	Topics []string
	Lag    *LagMeter

	// Regions, Start and Resume are optional, and are those of a Group.
	Regions *Regions
	Start   func(ctx context.Context, p Partition) (offset int64, ok bool, err error)
	Resume  func(Bookmark) (taken bool)

	// Handle is given each poll's records, which are valid until it returns. An error ends Run.
	Handle func(ctx context.Context, records []Record) error
	// Ready is optional, and must not block. A record for which it returns false pauses its topic, and no other,
	// until it returns true. See gate.go.
	Ready func(*Record) bool

	Tracker Tracker
	// BeforeCommit is optional. An error from it fails the commit.
	BeforeCommit func(ctx context.Context, progress Progress) error
	CommitFailed func(error)
	// Trimmer is optional.
	Trimmer *Trimmer

	// Joined is optional, and runs before the first poll. Its context ends with the polling.
	// The function that it returns runs after the last poll, before the member leaves.
	Joined func(ctx context.Context, member Member) (stopping func())
	// Assigned runs before the first record of the partitions, and on joining even if there are none.
	// Neither Assigned nor Revoked runs beside Handle.
	Assigned func(ctx context.Context, partitions []Partition)
	// Revoked finishes or abandons the work on partitions. If they are lost, no commit follows.
	Revoked func(work context.Context, partitions []Partition, lost bool)

	// Flush is for a consumer that stores records in batches. It is called every FlushInterval, even if
	// no record came. Commits are then made after a Flush instead of beside Handle, so the Tracker needs no lock.
	Flush         func(ctx context.Context) error
	FlushInterval time.Duration
}

// Run consumes until ctx or work ends, or until there is an error. It then has until work ends to finish and
// commit what is in hand; see task.Linger. The error is never nil. Run may be called again after it has returned.
func (c *Consumer) Run(ctx, work context.Context) error {
	polling, stopPolling := context.WithCancel(work)
	defer stopPolling()
	defer context.AfterFunc(ctx, stopPolling)()

	commits := &committer{tracker: c.Tracker, before: c.BeforeCommit, failed: c.CommitFailed, trimmer: c.Trimmer}
	if c.Trimmer != nil {
		defer task.Every(polling, trimInterval, c.Trimmer.trim)()
	}
	member := &gate{ready: c.Ready, meter: &c.Lag.held}
	defer c.Lag.held.reset()
	joined, err := c.Lag.join(polling, c.Stream, Group{
		Name: c.Group, Topics: c.Topics, Regions: c.Regions, Start: c.Start, Resume: c.Resume, Unhurried: c.Flush != nil,
		Assigned: func(partitions []Partition) { member.rebalance(func() { c.Assigned(polling, partitions) }) },
		Revoked: func(m Member, partitions []Partition, lost bool) {
			member.rebalance(func() {
				member.drop(partitions)
				c.Revoked(work, partitions, lost)
			})
			commits.revoke(work, m, partitions, lost)
		},
	})
	if err != nil {
		return err
	}
	member.join(joined)
	stopping := func() {}
	if c.Joined != nil {
		stopping = c.Joined(polling, member)
	}
	if c.Flush != nil {
		err = c.pollInBatches(polling, work, member, commits)
	} else {
		stopCommits := task.Every(work, CommitInterval, func(ctx context.Context) { commits.commit(ctx, member) })
		err = c.poll(polling, polling, member)
		stopCommits()
	}
	stopPolling()
	stopping()
	return errors.Join(err, member.Close())
}

// poll hands records to Handle until there is an error. It returns nil if period ends before ctx does.
func (c *Consumer) poll(ctx, period context.Context, member *gate) error {
	for {
		records, err := member.Poll(period)
		if err != nil && errors.Is(err, period.Err()) {
			return ctx.Err()
		}
		if err == nil {
			err = member.pass(ctx, records, c.Handle)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Consumer) pollInBatches(ctx, work context.Context, member *gate, commits *committer) error {
	var lastCommit time.Time
	for {
		period, cancel := context.WithTimeout(ctx, c.FlushInterval)
		err := c.poll(ctx, period, member)
		cancel()
		if err == nil {
			err = c.Flush(ctx)
		}
		if err != nil {
			return err
		}
		// An idle consumer commits its next batch at once, since a replay may be waiting for that.
		if time.Since(lastCommit) >= CommitInterval && commits.commit(work, member) {
			lastCommit = time.Now()
		}
	}
}
