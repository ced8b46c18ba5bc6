package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/shared"
	"hooklane/internal/task"
)

// firstDeclarationInterval is how often a process looks for a role that has yet to declare its settings.
const firstDeclarationInterval = 200 * time.Millisecond

// openShared reads the settings that other processes have stored. Without brokers there are no others.
func (r *roles) openShared(ctx context.Context) (err error) {
	f := r.flags
	r.own = &shared.Nodes{
		EventLimits: []int{int(f.MaxEventBytes)}, RetryWindow: time.Duration(f.Node.RetryWindow),
		MaxConcurrency: f.Node.MaxConcurrency,
	}
	if r.broker == nil {
		return nil
	}
	if r.schemas, err = f.Source.Events.Topics.Registry.open(r.metrics, r.log); err != nil {
		return err
	}
	r.closers = append(r.closers, r.schemas.Close)
	r.sharedSettings, err = shared.Open(ctx, shared.Config{
		Broker: r.broker, Prefix: f.Stream.TopicPrefix, Metrics: r.metrics, Logger: r.log,
	})
	if err != nil {
		return err
	}
	r.closers = append(r.closers, r.sharedSettings.Close)
	r.workers = append(r.workers, r.sharedSettings.Run)
	if f.runs(roleNode) || r.sharedSettings.Nodes() == nil {
		r.own.Sources, err = f.Source.open(ctx, r.broker, f.Stream.TopicPrefix, r.log)
		return err
	}
	for _, given := range f.Source.Events.Topics.external(f.Stream.TopicPrefix) {
		if read := r.nodes().Sources[given.Name]; read == nil || read.String() != given.String() {
			r.log.Warn("--events-topic differs from the nodes', which this process follows", "topic", given.Name)
		}
	}
	return nil
}

// nodes returns the nodes' settings. This process's flags stand in until a node has declared any.
func (r *roles) nodes() *shared.Nodes {
	if r.sharedSettings != nil && r.sharedSettings.Nodes() != nil {
		return r.sharedSettings.Nodes()
	}
	return r.own
}

// awaitOtherNodes returns when nodes() no longer gives last, or when ctx ends.
func (r *roles) awaitOtherNodes(ctx context.Context, last *shared.Nodes) {
	if last == r.own && r.sharedSettings != nil {
		awaitDeclared(ctx, func() bool { return r.sharedSettings.Nodes() != nil })
		return
	}
	select {
	case <-last.Replaced:
	case <-ctx.Done():
	}
}

// awaitDeclared returns false if ctx ends first.
func awaitDeclared(ctx context.Context, declared func() bool) bool {
	for !declared() {
		if task.Sleep(ctx, firstDeclarationInterval) != nil {
			return false
		}
	}
	return true
}

// declare stores the settings of this process's node and recorder.
func (r *roles) declare(ctx context.Context) error {
	f := r.flags
	if r.sharedSettings == nil {
		return nil
	}
	if f.runs(roleRecorder) {
		if err := r.sharedSettings.Declare(ctx, shared.Settings{Recorder: new(f.recorderSettings())}); err != nil {
			return err
		}
	}
	if !f.runs(roleNode) {
		return nil
	}
	node, err := shared.NodeOf(ctx, r.stream, r.own.Sources, shared.Node{
		MaxEventBytes: int(f.MaxEventBytes), RetryWindow: f.Node.RetryWindow, MaxConcurrency: f.Node.MaxConcurrency,
	})
	if err != nil {
		return err
	}
	return r.sharedSettings.Declare(ctx, shared.Settings{Node: node})
}

func (c *serveCommand) recorderSettings() shared.Recorder {
	h := &c.History
	store, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(h.History)), "://")
	switch {
	case h.off():
		return shared.Recorder{History: "none"}
	case h.History == "" || h.History == c.Database:
		store = "the database"
	case strings.HasPrefix(store, "postgres"):
		store = "postgres"
	}
	return shared.Recorder{History: store, KeepAttempts: h.Keep.KeepAttempts, KeepPayloads: model.Duration(h.Keep.shortest())}
}

// checkAPISettings stops an API whose settings cannot follow the other roles' while it runs, and differ.
func (r *roles) checkAPISettings() error {
	f := r.flags
	if r.sharedSettings != nil && !f.runs(roleNode) {
		declared := func() bool { return r.sharedSettings.Nodes() != nil }
		check := func() error { return checkEventLimitOf(r.sharedSettings.Nodes(), int(f.MaxEventBytes)) }
		if err := r.checkOnce(declared, check); err != nil {
			return err
		}
	}
	// With no history of its own the API says so, and an API with SQLite shares no recorder.
	if r.sharedSettings == nil || f.runs(roleRecorder) || f.History.off() || f.Database == "" {
		return nil
	}
	return r.checkOnce(func() bool { return len(r.sharedSettings.Recorders()) > 0 }, func() error {
		recorders := r.sharedSettings.Recorders()
		if slices.Contains(recorders, f.recorderSettings()) {
			return nil
		}
		return fmt.Errorf("the recorders have %s, but this API has %s: give it their --history, "+
			"--keep-attempts and --keep-payloads, or restart a recorder with the new ones first",
			describeRecorder(recorders[0]), describeRecorder(f.recorderSettings()))
	})
}

// checkOnce checks now or, in a process that started before the other role, as soon as that has
// declared its settings. It never checks again, or a rolling restart would stop every API at once.
func (r *roles) checkOnce(declared func() bool, check func() error) error {
	if declared() {
		return check()
	}
	r.workers = append(r.workers, func(ctx context.Context) error {
		if awaitDeclared(ctx, declared) {
			if err := check(); err != nil {
				return err
			}
		}
		<-ctx.Done()
		return nil
	})
	return nil
}

func checkEventLimitOf(nodes *shared.Nodes, maxEventBytes int) error {
	if slices.Contains(nodes.EventLimits, maxEventBytes) {
		return nil
	}
	return fmt.Errorf("--max-event-bytes is %d here, but %d on the nodes: give it theirs, "+
		"or restart a node with the new one first", maxEventBytes, slices.Max(nodes.EventLimits))
}

func describeRecorder(r shared.Recorder) string {
	if r.History == "none" {
		return "no history"
	}
	return fmt.Sprintf("a history in %s that keeps attempts for %s and payloads for %s",
		r.History, r.KeepAttempts, r.KeepPayloads)
}
