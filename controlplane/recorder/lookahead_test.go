package recorder

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"hooklane/controlplane/history"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// stuck is a history that has all partitions, and never catches up.
type stuck struct{ topic string }

func (stuck) Records() int64 { return behindRecords }

func (s stuck) Owned() (all []stream.Partition) {
	for index := range int32(64) {
		all = append(all, stream.Partition{Topic: s.topic, Index: index})
	}
	return all
}

func TestASmallTenantsAttemptsAreStoredWhileTheHistoryIsBehind(t *testing.T) {
	f := newFixture(t)
	var err error
	f.History, err = history.Open(history.Config{Path: filepath.Join(t.TempDir(), "history"), KeepAttempts: time.Hour, KeepPayloads: time.Hour})
	must(t, err)
	t.Cleanup(func() { must(t, f.History.Close()) })
	small := lookahead{cfg: &f.Config, history: stuck{f.Names.Outcomes}, stored: f.Metrics.NewCounter("stored")}
	background(t, func(ctx context.Context) error {
		small.run(ctx)
		return nil
	})

	stored := func(endpoint string) int {
		page, err := f.History.Attempts(t.Context(), endpoint, "", model.Everything(1000))
		must(t, err)
		return len(page.Rows)
	}
	made := 0
	eventually(t, "the small tenant's attempt being stored", func() bool {
		var out stream.RecordBuffer
		for tenant, attempts := range map[string]int{"small": 1, "large": 3 * smallOutcomes} {
			for range attempts {
				made++
				o := model.Outcome{
					Kind: model.OutcomeAttempt, Time: model.MillisOf(time.Now()), Tenant: tenant, Endpoint: tenant, EventID: fmt.Sprint(made),
					Attempts: 1, Status: model.DeliveryDelivered, Result: model.Result{StartedAt: time.Now(), StatusCode: 200},
				}
				out.Add(f.Names.Outcomes, tenant, o.Append)
			}
		}
		must(t, out.Flush(t.Context(), f.Stream))
		time.Sleep(100 * time.Millisecond)
		return stored("small") > 0
	})
	if n := stored("large"); n > 0 {
		t.Errorf("%d of the large tenant's attempts were stored ahead", n)
	}
}
