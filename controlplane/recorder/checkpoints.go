package recorder

import (
	"context"
	"fmt"

	"hooklane/controlplane/history"
	"hooklane/internal/stream"
)

// checkpoints keep a copy of the history group's offsets in the history itself, written before each commit. So a
// checkpoint is never behind its commit, unless the store has gone back, as after a restore from a backup. The
// recorder then reads again from the checkpoint, and the history has no gap.
type checkpoints struct {
	cfg      *Config
	sourceOf func(stream.Partition) int64
}

func (c *checkpoints) save(ctx context.Context, offsets stream.Offsets) error {
	if len(offsets) == 0 {
		return nil
	}
	var reached []history.Checkpoint
	for p, next := range offsets {
		reached = append(reached, history.Checkpoint{Topic: p.Topic, Source: c.sourceOf(p), Next: next})
	}
	return c.cfg.History.SaveCheckpoints(ctx, reached)
}

// behind returns the checkpoints of those partitions that the group has committed further than the store has them.
// A partition with no checkpoint gets its first, so that a backup from now on has one for each.
func (c *checkpoints) behind(ctx context.Context, partitions []stream.Partition) (stream.Offsets, error) {
	byTopic := map[string][]stream.Partition{}
	for _, p := range partitions {
		byTopic[p.Topic] = append(byTopic[p.Topic], p)
	}
	behind, first := stream.Offsets{}, stream.Offsets{}
	for topic, partitions := range byTopic {
		committed, err := c.cfg.Stream.Committed(ctx, c.cfg.Names.HistoryGroup, topic)
		if err != nil {
			return nil, fmt.Errorf("find where topic %s goes on: %w", topic, err)
		}
		saved, err := c.cfg.History.Checkpoints(ctx, topic)
		if err != nil {
			return nil, err
		}
		for _, p := range partitions {
			resumeAt, hasCommit := committed[p]
			if !hasCommit {
				if resumeAt, _, err = c.cfg.Sources.Start(ctx, p); err != nil {
					return nil, fmt.Errorf("find where topic %s starts: %w", topic, err)
				}
			}
			switch next, found := saved[c.sourceOf(p)]; {
			case !found:
				first[p] = resumeAt
			case next < resumeAt:
				behind[p] = next
			}
		}
	}
	return behind, c.save(ctx, first)
}
