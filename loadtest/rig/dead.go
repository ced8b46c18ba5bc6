package rig

import (
	"bytes"
	"context"
	"maps"
	"path/filepath"

	"github.com/tidwall/gjson"

	"hooklane/internal/stream"
	"hooklane/internal/stream/local"
	"hooklane/loadtest/traffic"
)

// DeadEvents stops the nodes, and returns the events that have a dead letter. It leaves
// out the letters that skip takes, which is given their first lines and may be nil.
func (r *Rig) DeadEvents(ctx context.Context, skip func(gjson.Result) bool) ([]int, error) {
	if r.config.Target != "" { // whose topic is not ours to read
		return nil, nil
	}
	for _, n := range r.Nodes {
		if err := n.Stop(); err != nil {
			return nil, err
		}
	}
	if r.cluster != nil {
		return r.readDead(ctx, r.cluster.stream, r.cluster.names.Dead, skip)
	}
	s, err := local.Open(filepath.Join(r.Nodes[0].dir, "stream"), local.Options{})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return r.readDead(ctx, s, stream.NamesFor(localPrefix).Dead, skip)
}

const localPrefix = "hooklane."

func (r *Rig) readDead(
	ctx context.Context, s stream.Stream, topic string, skip func(gjson.Result) bool,
) (events []int, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	unread, err := s.Ends(ctx, topic)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(unread, func(_ stream.Partition, end int64) bool { return end == 0 })
	reader, err := s.Follow(ctx, topic, stream.AtBeginning)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	reasons := map[string]int{}
	for len(unread) > 0 {
		records, err := reader.Poll(ctx)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			// A record that intake could not use has no event_id, and so counts as lost.
			heading, _, _ := bytes.Cut(record.Value, []byte("\n"))
			reasons[gjson.GetBytes(heading, "reason").Str]++
			skipped := skip != nil && skip(gjson.ParseBytes(heading))
			if id := gjson.GetBytes(heading, "event_id"); id.Exists() && !skipped {
				events = append(events, traffic.ParseID([]byte(id.Str)))
			}
			if p := (stream.Partition{Topic: topic, Index: record.Partition}); record.Offset+1 >= unread[p] {
				delete(unread, p)
			}
		}
	}
	if len(reasons) > 0 {
		r.config.Logger.Warn("there are dead letters", "reasons", reasons)
	}
	return events, nil
}
