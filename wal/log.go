package wal

import (
	"context"
	"errors"
	"fmt"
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
	opened backlog.Contents

	replicator // zero on one machine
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

// TakeContents returns, once, what the log could lend when it was opened. Anything more comes through the Tasks.
func (l *Log) TakeContents() backlog.Contents {
	contents := l.opened
	l.opened = backlog.Contents{}
	return contents
}

// Exchange makes the changes durable, and then answers the queries. It returns one Reply for each endpoint that
// had a change or a query. After an error the log must be closed.
//
// A node that starts far behind can park its whole queue budget at once. The store and the topic each copy
// what they are given, so such an exchange is written in parts. A crash can leave only the first parts, which is
// safe: the records of all parts are still uncommitted, Covers skips those that were stored, and the parts keep
// the order of the changes, so what was stored of a sequence has no gap.
func (l *Log) Exchange(ctx context.Context, e *backlog.Exchange) ([]backlog.Reply, error) {
	rest, earlier := *e, map[laneKey]backlog.Reply{}
	for n := firstPart(rest.Changes); n < len(rest.Changes); n = firstPart(rest.Changes) {
		replies, err := l.write(ctx, &backlog.Exchange{Now: e.Now, Changes: rest.Changes[:n]})
		if err != nil {
			return nil, err
		}
		for _, reply := range replies {
			earlier[laneKey{reply.Endpoint, reply.Partition}] = reply
		}
		rest.Changes = rest.Changes[n:]
	}
	replies, err := l.write(ctx, &rest)
	for i := range replies {
		delete(earlier, laneKey{replies[i].Endpoint, replies[i].Partition})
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

// write carries out an exchange, in a cluster on the topic first.
func (l *Log) write(ctx context.Context, e *backlog.Exchange) ([]backlog.Reply, error) {
	if l.mirror != nil {
		exports := l.mirror.Exports(e)
		if err := l.cfg.Broker.Produce(ctx, exports); err != nil {
			return nil, fmt.Errorf("export runs to their endpoints' partitions: %w", err)
		}
		l.mirror.WroteExports(e, exports)
		records := l.mirror.Records(e)
		if err := l.cfg.Broker.Produce(ctx, records); err != nil {
			return nil, fmt.Errorf("mirror the retry log: %w", err)
		}
		l.mirror.Wrote(records)
	}
	return l.Store.Exchange(e)
}

// Maintain does the log's housekeeping. Call it every few seconds.
func (l *Log) Maintain(now model.Millis) error {
	return errors.Join(l.FindOldest(), l.DeleteOldCompletions(now))
}

// Close closes the log, after the writer has stopped. Only the figures may be read beside it, or after.
func (l *Log) Close() error {
	if l.mirror != nil {
		l.stopMaintaining()
		l.stopReading()
	}
	return l.Store.Close()
}
