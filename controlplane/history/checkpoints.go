package history

import (
	"context"

	"hooklane/internal/model"
)

// Checkpoint says that the history has all of a partition's records before an offset.
type Checkpoint struct {
	Topic  string
	Source int64 // stands for the partition, as in an Event
	Next   int64
}

func (*Checkpoint) place() *model.Place { return new(model.Place) }
func (c *Checkpoint) fields() []any     { return []any{&c.Topic, &c.Source, &c.Next} }

// SaveCheckpoints replaces the checkpoints of some partitions.
func (h *History) SaveCheckpoints(ctx context.Context, reached []Checkpoint) error {
	b := batch{}
	for i := range reached {
		b[checkpoints] = append(b[checkpoints], &reached[i])
	}
	return h.insert(ctx, b)
}

// Checkpoints returns the next offset of each of a topic's sources that has a checkpoint.
func (h *History) Checkpoints(ctx context.Context, topic string) (map[int64]int64, error) {
	found := map[int64]int64{}
	err := lookUp(ctx, h, checkpointsByTopic, 0, nil, []string{topic}, func(c *Checkpoint) bool {
		found[c.Source] = c.Next
		return true
	})
	return found, err
}
