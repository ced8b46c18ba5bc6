package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/task"
)

const watchInterval = 2 * time.Second

// topicWatch finds out from Metadata when a reader's topic is deleted or recreated.
// The client would wait for ever or, if it knew no id, go on in the new topic at the old offsets.
type topicWatch struct {
	s      *Stream
	client *kgo.Client // the reader's
	stop   func()
	lost   context.Context // ends when a topic is gone, with the error as its cause
	lose   context.CancelCauseFunc
	absent map[string]*absence // used only by check

	mu  sync.Mutex
	ids map[string]topicID // of the topics that are being read
}

func (s *Stream) watchTopics(client *kgo.Client) *topicWatch {
	w := &topicWatch{s: s, client: client, absent: map[string]*absence{}, ids: map[string]topicID{}}
	w.lost, w.lose = context.WithCancelCause(context.Background())
	w.stop = task.Every(s.life, watchInterval, w.check)
	return w
}

func (w *topicWatch) check(ctx context.Context) {
	for _, topic := range w.client.GetConsumeTopics() {
		if w.absent[topic] == nil {
			w.absent[topic] = new(absence)
		}
		if w.absent[topic].exceeds(unknownTopicGrace, w.missing(ctx, topic)) {
			w.lose(deletedTopic(topic))
		}
	}
}

// missing keeps the first id that it sees, which may come only with an upgrade of the brokers.
func (w *topicWatch) missing(ctx context.Context, topic string) bool {
	try, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	v, err := fetchMetadata(try, w.s.client, topic)
	if err != nil {
		return false
	}
	w.mu.Lock()
	if w.ids[topic] == (topicID{}) {
		w.ids[topic] = v.id
	}
	id := w.ids[topic]
	w.mu.Unlock()
	return v.reportsGone(id) && w.s.allReportGone(ctx, topic, id)
}

// poll is the client's PollFetches, but returns an error once a topic is gone.
func (w *topicWatch) poll(ctx context.Context) (kgo.Fetches, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.lost, cancel)()
	fetches := w.client.PollFetches(ctx)
	if err := fetches.Err(); err != nil {
		w.noteUnknownIDs(fetches)
		if transient(err) && fetches.NumRecords() == 0 {
			_ = task.Sleep(ctx, retryPause) // or the client asks again at once; the caller looks at ctx
		}
	}
	return fetches, context.Cause(w.lost)
}

// noteUnknownIDs covers a topic that was recreated before the first check: the id
// that counts is the one that the client asks for.
func (w *topicWatch) noteUnknownIDs(fetches kgo.Fetches) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, fetch := range fetches {
		for _, t := range fetch.Topics {
			for _, p := range t.Partitions {
				if errors.Is(p.Err, kerr.UnknownTopicID) && t.TopicID != (topicID{}) {
					w.ids[t.Topic] = t.TopicID
				}
			}
		}
	}
}
