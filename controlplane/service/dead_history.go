package service

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"hooklane/controlplane/history"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// addHistory gives some dead letters their last attempts, and closes those that have been delivered since.
// The recorder closes most of those. It misses records that were resent, and letters that were not indexed yet.
// Dead letters must be readable without the history, so its outage is no error.
func addHistory(ctx context.Context, c *call, letters ...*deadRecord) error {
	if c.History == nil {
		return nil
	}
	byTenant := map[string][]*deadRecord{}
	for _, b := range letters {
		if tenant, eventID := b.event(); tenant != "" && eventID != "" {
			byTenant[tenant] = append(byTenant[tenant], b)
		}
	}
	var delivered []store.DeadLetter
	for tenant, own := range byTenant {
		last, err := lastAttempts(ctx, c, tenant, own)
		if errors.Is(err, history.ErrUnavailable) {
			break
		} else if err != nil {
			return err
		}
		for _, b := range own {
			b.lastAttempt = b.lastOf(last)
			if b.row.State != store.DeadDelivered && b.isDeliveredBy(b.lastAttempt) {
				b.row.State, delivered = store.DeadDelivered, append(delivered, b.row)
			}
		}
	}
	return c.Store.DeadLetters.SetState(ctx, store.DeadDelivered, delivered...)
}

func lastAttempts(ctx context.Context, c *call, tenant string, letters []*deadRecord) (map[string]history.Attempt, error) {
	t, err := tenantHistory(ctx, c, tenant)
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(letters))
	for i, b := range letters {
		_, ids[i] = b.event()
	}
	last, err := t.LastAttempts(ctx, slices.Compact(slices.Sorted(slices.Values(ids)))...)
	attempts := slices.Collect(maps.Values(last))
	err = cmp.Or(err, withholdResponses(ctx, c, attempts))
	for _, a := range attempts {
		last[model.DeliveryID(a.Tenant, a.EventID, a.Endpoint)] = a
	}
	return last, err
}

// event names the event whose attempts are the letter's. A record has one only once it has been resent.
func (b *deadRecord) event() (tenant, eventID string) {
	if b.isDelivery() {
		return b.Tenant, b.EventID
	}
	return b.row.ResentTenant, b.row.ResentEvent
}

// lastOf picks among the last attempts of some deliveries. Of a record's several, a failed one outranks the others.
func (b *deadRecord) lastOf(last map[string]history.Attempt) (picked *history.Attempt) {
	_, eventID := b.event()
	for _, a := range last {
		isOwn := a.EventID == eventID && a.Endpoint == cmp.Or(b.Endpoint, a.Endpoint)
		if isOwn && (picked == nil || a.Status == history.Failed) {
			picked = &a
		}
	}
	return picked
}

func (b *deadRecord) isDeliveredBy(a *history.Attempt) bool {
	return a != nil && a.Status == history.Succeeded && model.Millis(a.At/1000) >= b.Time
}
