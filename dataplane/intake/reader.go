package intake

import (
	"context"
	"time"

	"hooklane/internal/stream"
)

// largeEventBytes is the size from which an event is always deferred. Decoding one
// for a filter is a single step, which must not keep a reader for long.
const largeEventBytes = 64 << 10

// share picks one reader's partitions of a fetch.
type share struct{ index, of int }

// reader routes the events of some partitions as they come, or defers them.
type reader struct {
	*router
	backlog *backlog

	passes  map[stream.Partition]*pass // of the fetch in hand
	largest part                       // of the last fetch
}

// part is what one partition had in a fetch.
type part struct {
	bytes  int
	newest time.Time // of its last record
}

// pass is what a reader has done with one partition's records of a fetch.
type pass struct {
	partition *partition
	next      int64 // after the last record
	fetched   part
	deferring map[string]bool // by tenant
	deferred  []deferral
}

// deferral is an event that goes to the backlog. It points into the fetch.
type deferral struct {
	tenant  string
	record  *stream.Record
	started *expansion // nil unless some of its deliveries are made
}

func (in *Intake) newReader() *reader {
	return &reader{router: in.routing.newRouter(in.writer), backlog: in.backlog, passes: map[stream.Partition]*pass{}}
}

func (rd *reader) read(ctx context.Context, records []stream.Record, own share, spare budget) error {
	defer clear(rd.passes)
	rd.begin(time.Now())
	for i := range records {
		r := &records[i]
		if int(r.Partition)%own.of != own.index {
			continue
		}
		if err := rd.take(ctx, rd.passOver(r), r, &spare); err != nil {
			return err
		}
	}
	// In this order, so that a worker cannot write a tenant's later deliveries before these.
	if err := rd.submit(ctx); err != nil {
		return err
	}
	rd.backlog.advance(rd.passes)

	rd.largest = part{}
	for _, p := range rd.passes {
		if p.fetched.bytes > rd.largest.bytes {
			rd.largest = p.fetched
		}
	}
	return nil
}

func (rd *reader) passOver(r *stream.Record) *pass {
	id := r.TopicPartition()
	p := rd.passes[id]
	if p == nil {
		p = &pass{partition: rd.backlog.enter(id, r.Offset)}
		rd.passes[id] = p
	}
	p.next = r.Offset + 1
	p.fetched = part{p.fetched.bytes + r.Bytes(), r.Time}
	return p
}

func (rd *reader) take(ctx context.Context, p *pass, r *stream.Record, spare *budget) error {
	if r.Value == nil {
		return nil
	}
	// Finding the tenant is a pass over the bytes, which most events do not need.
	large := len(r.Value) > largeEventBytes
	if large || len(p.deferring) > 0 || p.partition.queueCount.Load() > 0 {
		tenant := rd.cfg.tenantOf(r)
		if large || p.deferring[tenant] || rd.backlog.hasQueue(p.partition, tenant) {
			p.add(deferral{tenant: tenant, record: r})
			return nil
		}
	}

	var x expansion
	rd.open(&x, r)
	spare.allowance = rd.backlog.allowances.of(x.event.Tenant, rd.began)
	spare.payForOpening(&x)
	done, err := rd.expand(ctx, &x, spare)
	switch {
	case err != nil:
		return err
	case !done:
		started := x // a copy, so that only deferred events reach the heap
		p.add(deferral{tenant: rd.cfg.tenantOf(r), record: r, started: &started})
	case x.event.Tenant != "" && spare.spent():
		// Events that make no delivery are work too.
		p.deferAll(rd.cfg.tenantOf(r))
	}
	return nil
}

func (p *pass) add(d deferral) {
	p.deferred = append(p.deferred, d)
	p.deferAll(d.tenant)
}

// deferAll defers the tenant's later events of the fetch.
func (p *pass) deferAll(tenant string) {
	if p.deferring == nil {
		p.deferring = map[string]bool{}
	}
	p.deferring[tenant] = true
}
