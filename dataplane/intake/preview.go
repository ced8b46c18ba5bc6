package intake

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/routing"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

// Previewed is what intake would make of a record now.
type Previewed struct {
	Record stream.Record
	Result string // as in hooklane_events_total
	Reason string // why it is unusable

	Event     event.Event // zero if the record is excluded, or cannot be read
	Body      []byte      // for an endpoint that takes events as they come
	Endpoints []Addressee
}

// Addressee is an endpoint that subscribes to an event.
type Addressee struct {
	ID      string `json:"id"`
	Result  string `json:"result"`            // sent, held, filtered, failed, or the status of an endpoint that collects nothing
	Message string `json:"message,omitempty"` // why it would fail
}

// Preview shows what a topic's latest records would become, oldest first. It writes nothing and joins no group,
// and leaves out the check for repeats. cfg.Catalog may be empty.
func Preview(ctx context.Context, cfg Config, topic string, records int) (previews []Previewed, err error) {
	state := newRouterState(&cfg)
	if state.identities, err = source.Identities(ctx, cfg.Stream, []string{topic}); err != nil {
		return nil, err
	}
	latest, err := latestRecords(ctx, &cfg, topic, records)
	if err != nil {
		return nil, err
	}
	for i := range latest {
		// A router reuses its buffers, and its batch is never submitted.
		p, err := state.newRouter(nil).preview(ctx, &latest[i])
		if err != nil {
			return nil, err
		}
		previews = append(previews, p)
	}
	return previews, nil
}

// latestRecords goes by the records' timestamps between partitions.
func latestRecords(ctx context.Context, cfg *Config, topic string, n int) (latest []stream.Record, _ error) {
	ends, err := cfg.Stream.Ends(ctx, topic)
	if err != nil {
		return nil, err
	}
	for p, end := range ends {
		// Each record may be followed by its transaction's marker.
		err := cfg.Stream.Scan(ctx, p, max(0, end-2*int64(n)), end, func(r *stream.Record) (more bool) {
			if !cfg.Sources.Topic(topic).IsTombstone(r) {
				latest = append(latest, r.Clone())
			}
			return true
		})
		if err != nil {
			return nil, err
		}
		slices.SortFunc(latest, func(a, b stream.Record) int {
			return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
		})
		latest = slices.Delete(latest, 0, max(0, len(latest)-n))
	}
	return latest, nil
}

// preview takes the live router's steps, but for where the topic began.
func (rt *router) preview(ctx context.Context, r *stream.Record) (Previewed, error) {
	p := Previewed{Record: *r}
	if err := rt.cfg.Sources.Topic(r.Topic).Await(ctx, r); err != nil {
		return p, err
	}
	rt.begin(time.Now())
	x := expansion{record: r}
	parseErr := rt.parse(ctx, &x)
	if errors.Is(parseErr, source.ErrInterrupted) {
		return p, parseErr
	}
	why := rt.admit(&x, parseErr)
	switch {
	case why != nil:
		p.Result, p.Reason = rt.unusable.name, why.Error()
	case x.finished():
		p.Result = x.result
	default:
		p.Result, p.Endpoints = rt.unmatched.name, rt.addressees(&x)
	}
	if x.matched {
		p.Result = rt.routed.name
	}
	if parseErr == nil && p.Result != rt.erased.name {
		p.Event, p.Body = x.event, x.event.AppendBody(nil, r.Time)
	}
	return p, nil
}

func (rt *router) addressees(x *expansion) (found []Addressee) {
	for _, to := range x.endpoints {
		if !x.selects(to) {
			continue
		}
		d := routing.NewDelivery(model.OriginEvent, &x.event, model.MillisOf(x.record.Time), rt.now, 0)
		d.Endpoint = to.ID
		taken := rt.payloadsOf(x).Fill(&d, to.CompiledFormat)
		if taken {
			contract.Render(&d, to.CompiledFormat, false)
		}
		a := Addressee{ID: to.ID, Result: "sent"}
		switch {
		case !to.Status.Collects():
			a.Result = string(to.Status)
		case !taken:
			a.Result = "filtered"
		case d.Fault != "":
			a.Result, a.Message = "failed", d.Message
		case to.Status == model.StatusPaused:
			a.Result = "held"
		}
		x.matched = x.matched || taken && to.Status.Collects()
		found = append(found, a)
	}
	slices.SortFunc(found, func(a, b Addressee) int { return strings.Compare(a.ID, b.ID) })
	return found
}
