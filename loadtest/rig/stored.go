package rig

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// trimTime covers a node's last commit, and its next deletion of settled records.
const trimTime = 8 * time.Second

// BrokerBytes returns the stored size of the records that can still be read, on all of the run's topics
// but events, for one replica. It first gives the nodes time to delete what is settled. It needs brokers.
func (r *Rig) BrokerBytes(ctx context.Context) (int64, error) {
	c := r.cluster
	for began := time.Now(); time.Since(began) < trimTime; {
		if kept, err := c.readable(ctx, c.names.Deliveries); err != nil || len(kept) == 0 {
			break
		}
		if err := task.Sleep(ctx, 250*time.Millisecond); err != nil {
			return 0, err
		}
	}
	left := stream.Lag{}
	for _, topic := range []string{
		c.names.Config, c.names.Deliveries, c.names.Retries, c.names.Outcomes, c.names.Replies, c.names.Dead, c.prefix + "starts",
	} {
		kept, err := c.readable(ctx, topic)
		if err != nil {
			return 0, err
		}
		maps.Copy(left, kept)
	}
	return c.batchBytes(ctx, left)
}

// readable returns the offsets that each of a topic's partitions holds, unless it is empty.
func (c *cluster) readable(ctx context.Context, topic string) (stream.Lag, error) {
	return stream.GroupLag(ctx, c.stream, stream.Group{Name: c.prefix + "nobody", Topics: []string{topic}})
}

// batchCounter adds up the batches that a client fetches, as the brokers store them.
type batchCounter struct{ bytes atomic.Int64 }

func (b *batchCounter) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.FetchBatchMetrics) {
	const headerBytes = 61
	b.bytes.Add(int64(headerBytes + m.CompressedBytes))
}

func (c *cluster) batchBytes(ctx context.Context, left stream.Lag) (int64, error) {
	var from kadm.Offsets
	for p, r := range left {
		from.AddOffset(p.Topic, p.Index, r.Next, -1)
	}
	var counter batchCounter
	client, err := kgo.NewClient(kgo.SeedBrokers(c.brokers...), kgo.ConsumePartitions(from.KOffsets()), kgo.WithHooks(&counter),
		kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	for len(left) > 0 && ctx.Err() == nil {
		poll, cancel := context.WithTimeout(ctx, time.Second)
		fetches := client.PollFetches(poll)
		cancel()
		fetches.EachRecord(func(record *kgo.Record) {
			if p := (stream.Partition{Topic: record.Topic, Index: record.Partition}); record.Offset+1 >= left[p].End {
				delete(left, p)
			}
		})
		if fetches.NumRecords() > 0 {
			continue
		}
		// The rest may have been deleted meanwhile.
		for p, r := range left {
			starts, err := c.stream.Starts(ctx, p.Topic)
			if err != nil {
				return 0, err
			}
			if starts[p] >= r.End {
				delete(left, p)
			}
		}
	}
	return counter.bytes.Load(), ctx.Err()
}
