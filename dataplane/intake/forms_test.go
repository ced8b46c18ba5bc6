package intake

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

func (r *rig) shape(tenant, id string, form model.PayloadFormat) {
	r.PutEndpoint(id, model.Endpoint{Tenant: tenant, Status: model.StatusEnabled, Events: []string{"*"}, Format: &form})
}

func (r *rig) record(tenant string, at time.Time, fields string) stream.Record {
	return stream.Record{Topic: r.Names.Events, Key: []byte(tenant), Time: at, Value: []byte(`{"type":"t",` + fields + `}`)}
}

func TestAnEventThatStepsMakeTooLargeFailsAlone(t *testing.T) {
	r := newRig(t)
	r.Put(model.Config{Kind: model.ConfigType, ID: "t", Type: &model.EventType{Name: "t", Versions: []model.Version{
		{Date: "2026-01-01"}, {Date: "2026-06-01", Steps: []model.Step{{Op: model.StepDefault, Path: "data.currency", Value: `"EUR"`}}},
	}}})
	r.shape("m", "we_old", model.PayloadFormat{Version: "2026-01-01"})
	large := fmt.Sprintf(`"id":"a","data":[%s{}],"metadata":%q`, strings.Repeat("{},", 30_000), strings.Repeat("x", 900_000))
	catalogtest.Must(t, r.router().route(t.Context(), []stream.Record{r.record("m", time.Now(), large), r.record("m", time.Now(), `"id":"b","data":{}`)}))
	if got := r.deliveries(); len(got) != 2 || got[0].Fault != model.FaultRender || len(got[0].Body) != 0 || got[1].Fault != "" {
		t.Errorf("made %d deliveries, the first of %d bytes", len(got), len(got[0].Body))
	}
}

func TestCostlyFiltersSlowTheirTenantButFailNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.closed.Store(true)
	r.shape("m", "we_costly", model.PayloadFormat{Filter: `data.all(a, a >= 0)`})
	var records []stream.Record
	for n := range 200 {
		records = append(records, r.record("m", time.Now(), fmt.Sprintf(`"id":"%d","data":[%s1]`, n, strings.Repeat("1,", 700))))
	}
	r.Produce(records...)
	r.start()
	catalogtest.Eventually(t, "most are deferred", func() bool { return r.intake.backlog.events() > 100 })
	r.closed.Store(false)
	r.AwaitCommit(r.Names.Events)
	all := r.deliveries()
	if failed := slices.IndexFunc(all, func(d model.Delivery) bool { return d.Fault != "" }); len(all) != 200 || failed >= 0 {
		t.Errorf("of %d deliveries, number %d failed", len(all), failed)
	}
}
