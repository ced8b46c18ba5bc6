package service

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

const (
	// historyWait is how long a call waits for the history to have what was published just before.
	historyWait = 5 * time.Second

	countTimeout     = 20 * time.Second
	maxCountedEvents = 2_000_000 // each takes some bytes, so that a repeat is not counted
	countBatchRows   = 2000
	countingTenants  = 4 // at a time
)

// CancelCounts is what the history has of the events that a cancellation covers.
type CancelCounts struct {
	Events    int64 `json:"events"`
	Pending   int64 `json:"pending" doc:"Deliveries that wait, and would be cancelled. Those not yet attempted or parked are not counted."`
	Delivered int64 `json:"delivered" doc:"Deliveries that it comes too late for."`
	Failed    int64 `json:"failed" doc:"Deliveries that it would keep out of replays."`
	Cancelled int64 `json:"cancelled" doc:"Deliveries that are cancelled already."`
	Complete  bool  `json:"complete" doc:"If false, there are more: the history is behind, or counting would take over 20 seconds."`
}

type coverCount struct {
	*call
	rule *model.Cancellation

	mu   sync.Mutex
	seen map[string]struct{} // by tenant and event id
	CancelCounts
}

var errCountedEnough = errors.New("too many events to count")

func countCovered(ctx context.Context, c *call, rule *model.Cancellation) (*CancelCounts, error) {
	if c.History == nil {
		return nil, historyOff(", so a dry run has nothing to count")
	}
	caughtUp, err := c.Replays.AwaitHistory(ctx, historyWait)
	if err != nil {
		return nil, err
	}
	counting, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	n := &coverCount{call: c, rule: rule, seen: map[string]struct{}{}}
	err = n.eachEvent(counting, func(events []history.Event) error { return n.add(counting, events) })
	n.Complete = caughtUp && err == nil
	if errors.Is(err, errCountedEnough) || counting.Err() != nil {
		err = ctx.Err()
	}
	return &n.CancelCounts, err
}

// eachEvent visits the events that the rule may cover, by the narrowest index that there is.
func (n *coverCount) eachEvent(ctx context.Context, visit func([]history.Event) error) error {
	// A record may be filed a little after its timestamp.
	from, to := n.rule.From, n.rule.To.Add(time.Minute)
	if registry.ScopeOf(n.rule).IsMany() {
		return n.History.EachEvent(ctx, from, to, visit)
	}
	t, err := tenantHistory(ctx, n.call, n.rule.Tenant)
	if err != nil {
		return err
	}
	if n.rule.EventIDs != nil {
		copies, err := t.Copies(ctx, n.rule.EventIDs...)
		if err != nil {
			return err
		}
		return visit(copies.Earliest())
	}
	span := model.Span{Low: model.Place{At: from.Micros()}, High: model.Place{At: to.Micros()}, Limit: countBatchRows}
	for {
		events, err := t.ByRecord(ctx, span)
		if len(events) == 0 {
			return err
		}
		span = span.Past(events[len(events)-1].Place)
		if err := visit(events); err != nil {
			return err
		}
	}
}

func (n *coverCount) add(ctx context.Context, events []history.Event) error {
	byTenant := map[string][]string{}
	for i := range events {
		s := events[i].Sendable()
		s.Endpoint = n.rule.Endpoint
		name := s.Tenant + " " + s.EventID
		if _, repeated := n.seen[name]; !repeated && n.rule.Covers(s) {
			n.seen[name], byTenant[s.Tenant] = struct{}{}, append(byTenant[s.Tenant], s.EventID)
		}
	}
	var tenants errgroup.Group
	tenants.SetLimit(countingTenants)
	for tenant, ids := range byTenant {
		if n.rule.Endpoint == "" {
			n.Events += int64(len(ids))
		}
		tenants.Go(func() error { return n.addDeliveries(ctx, tenant, ids) })
	}
	if err := tenants.Wait(); err != nil || len(n.seen) < maxCountedEvents {
		return err
	}
	return errCountedEnough
}

func (n *coverCount) addDeliveries(ctx context.Context, tenant string, eventIDs []string) error {
	t, err := tenantHistory(ctx, n.call, tenant)
	for some := range slices.Chunk(eventIDs, countBatchRows) {
		var deliveries map[string]history.Delivery
		if err == nil {
			deliveries, err = t.DeliveriesOf(ctx, some...)
		}
		for _, d := range deliveries {
			n.addDelivery(&d)
		}
	}
	return err
}

func (n *coverCount) addDelivery(d *history.Delivery) {
	if !n.rule.Concerns(d.Tenant, d.Endpoint) {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.rule.Endpoint != "" { // only the events that went to the endpoint count
		n.Events++
	}
	switch d.Status {
	case model.DeliveryPending:
		n.Pending++
	case model.DeliveryDelivered:
		n.Delivered++
	case model.DeliveryFailed:
		n.Failed++
	case model.DeliveryCancelled:
		n.Cancelled++
	}
}
