package rig

import (
	"bytes"
	"context"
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
	reasons := map[string]int{}
	err = stream.ReadToEnd(ctx, s, topic, func(record *stream.Record) error {
		line, _, _ := bytes.Cut(record.Value, []byte("\n"))
		heading := gjson.ParseBytes(line)
		reasons[heading.Get("reason").Str]++
		// A record that intake could not use has no event_id, and so counts as lost.
		if id := heading.Get("event_id"); id.Exists() && (skip == nil || !skip(heading)) {
			events = append(events, traffic.ParseID([]byte(id.Str)))
		}
		return nil
	})
	if len(reasons) > 0 {
		r.config.Logger.Warn("there are dead letters", "reasons", reasons)
	}
	return events, err
}
