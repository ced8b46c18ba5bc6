package recorder

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	// The history is behind while it has so many records to read.
	behindRecords = 10_000

	// In each period, a tenant with at most smallOutcomes has them stored ahead, up to maxAheadOutcomes for all together.
	aheadPeriod      = time.Second
	smallOutcomes    = 50
	maxAheadOutcomes = 1000
)

// progress is how far the history's consumer is.
type progress interface {
	Records() int64
	Owned() []stream.Partition
}

// lookahead keeps small tenants' attempts up to date while the history works through another's flood.
//
// The history reads each partition in order, which its counts and its feed rely on. But an attempt can be stored at
// any time, and any number of times. So this reads the newest outcomes as well, and stores those of small tenants.
// It commits nothing, and may miss any: the history stores them all again when it gets there.
type lookahead struct {
	cfg     *Config
	history progress
	stored  *metrics.Counter
}

// run stores ahead for as long as the history is behind.
func (a *lookahead) run(ctx context.Context) {
	if a.history.Records() < behindRecords {
		return
	}
	newest, err := a.cfg.Stream.Follow(ctx, a.cfg.Names.Outcomes, stream.AtEnd)
	if err != nil {
		return // the history reports faults of the brokers and the store
	}
	defer newest.Close()
	for a.history.Records() >= behindRecords {
		byTenant, err := a.gather(ctx, newest)
		if err != nil || a.store(fair.WithParty(ctx, "ahead"), byTenant) != nil {
			return
		}
	}
}

// gather returns a period's outcomes, up to one more than smallOutcomes for each tenant.
func (a *lookahead) gather(ctx context.Context, newest stream.Reader) (map[string][]model.Outcome, error) {
	owned := map[stream.Partition]bool{}
	for _, p := range a.history.Owned() {
		owned[p] = true
	}
	period, cancel := context.WithTimeout(ctx, aheadPeriod)
	defer cancel()
	byTenant := map[string][]model.Outcome{}
	for {
		records, err := newest.Poll(period)
		if errors.Is(err, context.DeadlineExceeded) {
			return byTenant, nil
		}
		if err != nil {
			return nil, err
		}
		for i := range records {
			r := &records[i]
			if !owned[r.TopicPartition()] {
				continue
			}
			if o, err := model.DecodeOutcome(r.Value); err == nil && len(byTenant[o.Tenant]) <= smallOutcomes {
				byTenant[o.Tenant] = append(byTenant[o.Tenant], o)
			}
		}
		time.Sleep(aheadPeriod / 20) // a fetch costs much the same however few records it brings
	}
}

// store takes the smallest tenants first.
func (a *lookahead) store(ctx context.Context, byTenant map[string][]model.Outcome) error {
	var chosen []model.Outcome
	bySize := func(a, b []model.Outcome) int { return cmp.Compare(len(a), len(b)) }
	for _, outcomes := range slices.SortedFunc(maps.Values(byTenant), bySize) {
		if len(outcomes) > smallOutcomes || len(chosen)+len(outcomes) > maxAheadOutcomes {
			break
		}
		chosen = append(chosen, outcomes...)
	}
	err := a.cfg.History.StoreAhead(ctx, chosen)
	if err == nil {
		a.stored.Add(len(chosen))
	}
	return err
}
