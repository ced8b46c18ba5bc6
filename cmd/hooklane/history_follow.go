package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"hooklane/controlplane/recorder"
	"hooklane/internal/source"
	"hooklane/internal/task"
)

// unreadableTopicRetry is how long the history goes without a topic that it could not reach.
const unreadableTopicRetry = 30 * time.Second

// recordHistory runs the history's recorder, and starts it again whenever the nodes' settings change.
func (r *roles) recordHistory(ctx context.Context) error {
	for ctx.Err() == nil {
		nodes := r.nodes()
		cfg := r.recorderConfig()
		cfg.History, cfg.Sources, cfg.MaxEventBytes = r.history, r.reachable(ctx, nodes.Sources), slices.Max(nodes.EventLimits)
		record := func(ctx context.Context) error { return recorder.RunHistory(ctx, cfg) }
		awaitChange := func(ctx context.Context) error {
			if len(cfg.Sources) < len(nodes.Sources) {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, unreadableTopicRetry)
				defer cancel()
			}
			r.awaitOtherNodes(ctx, nodes)
			return nil
		}
		if err := task.RunInLayers(ctx, []task.Func{record, awaitChange}); err != nil {
			return err
		}
	}
	return nil
}

// reachable leaves out a topic that is gone or closed to this process. A node's
// flags can name one at any time, which must not stop every recorder and API.
func (r *roles) reachable(ctx context.Context, sources source.Set) source.Set {
	found := maps.Clone(sources)
	for name := range sources {
		if _, err := r.stream.Ends(ctx, name); err != nil && ctx.Err() == nil {
			r.log.Error("the history lacks a topic that the nodes read, until this process can read it too", "topic", name, "error", err)
			delete(found, name)
		}
	}
	return found
}
