package registry

import (
	"context"
	"maps"
	"slices"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	// measureTimeout bounds the wait for the ends of the topics of events.
	measureTimeout = 5 * time.Second
	// maxErasureOffsets keeps a tenant's record within the config topic's limit.
	maxErasureOffsets = 10_000
)

// topicEnds is where the topics of events ended at one moment.
type topicEnds map[string]model.TopicEnd

// eventTopics returns Hooklane's own topic of events, and then the further ones.
func (r *Registry) eventTopics() []string {
	topics := []string{r.cfg.Names.Events}
	if r.cfg.ExternalTopics != nil {
		topics = append(topics, r.cfg.ExternalTopics()...)
	}
	return topics
}

// topicsHash stands for a set of topics in the database.
func topicsHash(topics []string) string {
	return model.DeriveID("", slices.Sorted(slices.Values(topics))...)
}

func (ends topicEnds) hash() string { return topicsHash(slices.Collect(maps.Keys(ends))) }

// measureTopics returns the ends that it found, even with an error.
func (r *Registry) measureTopics(ctx context.Context) (ends topicEnds, err error) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	ends = topicEnds{}
	for _, topic := range r.eventTopics() {
		if end, failure := r.measureTopic(ctx, topic); failure != nil {
			err = failure
		} else {
			ends[topic] = end
		}
	}
	return ends, err
}

func (r *Registry) measureTopic(ctx context.Context, topic string) (model.TopicEnd, error) {
	offsets, err := r.cfg.Stream.Ends(ctx, topic)
	if err != nil {
		return model.TopicEnd{}, err
	}
	end := model.TopicEnd{Offsets: make([]int64, len(offsets)), Latest: now()}
	for p, offset := range offsets {
		end.Offsets[p.Index] = offset
	}
	// Only this process writes to a local log, so there its clock is the producer's.
	broker := r.cfg.Broker
	if broker == nil {
		return end, nil
	}
	if end.Identity, err = broker.Identity(ctx, topic); err == nil {
		end.Latest, err = latestBefore(ctx, broker, topic, offsets)
	}
	return end, err
}

// latestBefore returns a time that no record before some offsets is after. It asks
// ever further ahead, since not every broker can name its largest timestamp.
func latestBefore(ctx context.Context, broker stream.Broker, topic string, ends stream.Offsets) (model.Millis, error) {
	const century = 100 * 365 * 24 * time.Hour
	from := now()
	for ahead := time.Duration(0); ahead < century; ahead = max(time.Second, 8*ahead) {
		limit := from.Add(ahead)
		firstLater, err := broker.OffsetsAt(ctx, topic, (limit + 1).Time())
		if err != nil {
			return 0, err
		}
		anyLater := false
		for p, end := range ends {
			anyLater = anyLater || firstLater[p] < end
		}
		if !anyLater {
			return limit, nil
		}
	}
	return model.Never, nil
}

// extend returns an erasure that names the topics of both. Those that it had stay as they
// are. Of the others it takes as many as a config record has room for.
func (ends topicEnds) extend(e model.Erasure) *model.Erasure {
	topics, room := topicEnds{}, maxErasureOffsets
	for topic, end := range e.Topics {
		topics[topic], room = end, room-len(end.Offsets)
	}
	for _, topic := range slices.Sorted(maps.Keys(ends)) {
		end := ends[topic]
		if _, named := topics[topic]; !named && len(end.Offsets) <= room {
			topics[topic], room = end, room-len(end.Offsets)
		}
	}
	return &model.Erasure{At: e.At, Topics: topics}
}

// upTo is for ends that were measured some time after a deletion. Among the
// records before them, only the timestamp can tell the two holders apart.
func (ends topicEnds) upTo(deleted model.Millis) topicEnds {
	limited := topicEnds{}
	for topic, end := range ends {
		limited[topic] = model.TopicEnd{Offsets: end.Offsets, Latest: deleted}
	}
	return limited
}
