package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// writeRetrier writes again the records that the client gives up on, although waiting
// would do: those for a partition that is still loading, or for Redpanda in recovery
// mode. Its zero value is ready for use.
type writeRetrier struct {
	replacement atomic.Pointer[replacement]
	ids         sync.Map // the topicID that Ensure first found, by name
}

// replacement takes the place of Stream.client for writes.
type replacement struct {
	client *kgo.Client
	close  func()
}

// write returns nil once the brokers have every record. The client does not get ctx,
// which only ends the resending.
func (r *writeRetrier) write(ctx context.Context, s *Stream, records []*kgo.Record) error {
	var absent absence
	for lastWarning := time.Now(); ; {
		client := r.client(s)
		results := client.ProduceSync(context.Background(), records...)
		cause := results.FirstErr()
		if cause == nil {
			return nil
		}
		for _, result := range results {
			replaced := errors.Is(result.Err, kgo.ErrClientClosed) && client != r.client(s)
			if result.Err != nil && !transient(result.Err) && !replaced {
				return fmt.Errorf("write to topic %s: %w", result.Record.Topic, translate(result.Err))
			}
		}
		if err := r.checkTopic(ctx, s, results, &absent); err != nil {
			return err
		}
		if err := r.replaceIfRefused(ctx, s, client); err != nil {
			return err
		}
		records = unwritten(records, results)
		s.warnThrottled(&lastWarning, "waiting for a topic to take records", records[0].Topic, cause)
		if err := task.Sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

func (r *writeRetrier) client(s *Stream) *kgo.Client {
	if current := r.replacement.Load(); current != nil {
		return current.client
	}
	return s.client
}

// checkTopic returns an error if a topic that the brokers do not know is really gone.
func (r *writeRetrier) checkTopic(ctx context.Context, s *Stream, results kgo.ProduceResults, absent *absence) error {
	var asked []string
	for _, result := range results {
		topic := result.Record.Topic
		if !unknownTopic(result.Err) || slices.Contains(asked, topic) {
			continue
		}
		asked = append(asked, topic)
		byID := errors.Is(result.Err, kerr.UnknownTopicID)
		stored, _ := r.ids.Load(topic)
		id, _ := stored.(topicID)
		if byID && id == (topicID{}) { // Metadata cannot clear a topic whose former id is not known
			return r.forget(s, topic)
		}
		if !byID {
			id = topicID{}
		}
		switch {
		case !s.allReportGone(ctx, topic, id):
			continue
		case !absent.exceeds(unknownTopicGrace, true):
			return nil
		case byID:
			return r.forget(s, topic)
		}
		return missingTopic(topic)
	}
	absent.exceeds(unknownTopicGrace, false)
	return nil
}

// forget reports a deleted topic. The client keeps to the old one until it is told to forget it.
func (r *writeRetrier) forget(s *Stream, topic string) error {
	if s.limitsOf(topic).recreatable {
		r.client(s).PurgeTopicsFromProducing(topic)
		r.ids.Delete(topic)
	}
	return deletedTopic(topic)
}

// replaceIfRefused replaces a client whose request for a producer id was refused, since
// it never asks again. Such a client has written nothing, so no order is upset.
func (r *writeRetrier) replaceIfRefused(ctx context.Context, s *Stream, client *kgo.Client) error {
	_, _, err := client.ProducerID(ctx)
	if !errors.Is(err, kerr.PolicyViolation) && !errors.Is(err, kerr.UnknownServerError) {
		return nil
	}
	refused := r.replacement.Load()
	if refused != nil && refused.client != client { // another call has replaced it
		return nil
	}
	fresh, err := kgo.NewClient(s.client.Opts()...)
	if err != nil {
		return err
	}
	life, end := context.WithCancel(s.life)
	context.AfterFunc(life, fresh.Close)
	if !r.replacement.CompareAndSwap(refused, &replacement{fresh, end}) {
		end()
	} else if refused != nil {
		refused.close()
	}
	return nil
}

// unwritten returns the records that failed, and those that follow one on its
// partition, in their first order. So a key's last record stays its last.
func unwritten(records []*kgo.Record, results kgo.ProduceResults) (again []*kgo.Record) {
	failed := map[*kgo.Record]bool{}
	for _, result := range results {
		failed[result.Record] = result.Err != nil
	}
	broken := map[stream.Partition]bool{}
	for _, record := range records {
		p := stream.Partition{Topic: record.Topic, Index: record.Partition}
		if failed[record] || broken[p] {
			again, broken[p] = append(again, record), true
		}
	}
	return again
}
