package wal

import (
	"context"
	"errors"
	"maps"
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// Log is the retry log as the dispatcher uses it, on one machine and in a cluster alike.
//
// One goroutine, the writer, calls Exchange, Release, Maintain and TenantBytes, and runs the Tasks.
// The other methods may run beside it.
type Log struct {
	*Store
	opened     backlog.Contents
	replicator *replicator // nil on one machine
}

// A Task is work that the log needs done on the writer's goroutine, between two exchanges. It calls restore with
// whatever the lanes must hear of before the replies to the next exchange. After an error the log must be closed.
type Task func(ctx context.Context, restore func(backlog.Contents)) error

// Open opens the log of one machine in dir, or makes it. Every change is synced to the disk.
func Open(dir string, o Options) (*Log, error) {
	store, contents, err := OpenStore(dir, o)
	if err != nil {
		return nil, err
	}
	return &Log{Store: store, opened: contents}, nil
}

// OpenMirrored opens the log of a cluster's node in dir, or makes it. Every change is written to the retries topic.
func OpenMirrored(dir string, o Options, cfg MirrorConfig) (*Log, error) {
	store, mirror, err := OpenMirror(dir, cfg.Topic, o)
	if err != nil {
		return nil, err
	}
	return &Log{Store: store, replicator: newReplicator(cfg, mirror, o.logger())}, nil
}

// TakeContents returns, once, what the log could lend when it was opened. Anything more comes through the Tasks.
func (l *Log) TakeContents() backlog.Contents {
	contents := l.opened
	l.opened = backlog.Contents{}
	return contents
}

// Tasks returns the channel from which the writer must take tasks whenever it is idle.
func (l *Log) Tasks() <-chan Task {
	if l.replicator == nil {
		return nil
	}
	return l.replicator.tasks
}

// Claim returns once the log can take the runs of partitions that the node has gained, or ctx has ended.
// It waits for the writer, which must therefore not call it.
func (l *Log) Claim(ctx context.Context, partitions []int32) {
	if l.replicator != nil && len(partitions) > 0 {
		l.replicator.claim(ctx, partitions)
	}
}

// Release lets go of partitions, after their last exchange.
func (l *Log) Release(ctx context.Context, gone func(partition int32) bool) error {
	if l.replicator == nil {
		return nil
	}
	return l.replicator.release(ctx, gone)
}

// Exchange makes the changes durable, and then answers the queries. It returns one Reply for each endpoint that
// had a change or a query. After an error the log must be closed.
//
// A node that starts far behind can park its whole queue budget at once. The store and the topic each copy
// what they are given, so such an exchange is written in parts.
func (l *Log) Exchange(ctx context.Context, e *backlog.Exchange) ([]backlog.Reply, error) {
	rest, earlier := *e, map[string]backlog.Reply{}
	for n := firstPart(rest.Changes); n < len(rest.Changes); n = firstPart(rest.Changes) {
		replies, err := l.write(ctx, &backlog.Exchange{Now: e.Now, Changes: rest.Changes[:n]})
		if err != nil {
			return nil, err
		}
		for _, reply := range replies {
			earlier[reply.Endpoint] = reply
		}
		rest.Changes = rest.Changes[n:]
	}
	replies, err := l.write(ctx, &rest)
	for i := range replies {
		delete(earlier, replies[i].Endpoint)
	}
	return slices.AppendSeq(replies, maps.Values(earlier)), err
}

// firstPart returns how many changes to write together. A part ends only before the put of a plain
// new run, so the changes by which a resend replaces a run stay in one part.
func firstPart(changes []backlog.Change) int {
	const partBytes = 16 << 20
	bytes := 0
	for i, c := range changes {
		if bytes >= partBytes && !c.Run.Stored && c.Run.Generation == 0 {
			return i
		}
		bytes += len(c.Run.Body) + runKeyBytes
	}
	return len(changes)
}

func (l *Log) write(ctx context.Context, e *backlog.Exchange) ([]backlog.Reply, error) {
	if l.replicator != nil {
		if err := l.replicator.write(ctx, e); err != nil {
			return nil, err
		}
	}
	return l.Store.Exchange(e)
}

// Maintain does the log's housekeeping. Call it every few seconds.
func (l *Log) Maintain(now model.Millis) error {
	err := errors.Join(l.FindOldest(), l.DeleteOldCompletions(now))
	if err != nil || l.replicator == nil {
		return err
	}
	return l.replicator.maintain(now)
}

// Close closes the log, after the writer has stopped. Only the figures may be read beside it, or after.
func (l *Log) Close() error {
	if l.replicator != nil {
		l.replicator.stopReading()
	}
	return l.Store.Close()
}
