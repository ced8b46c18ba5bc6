package neighbours

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/event"
	"hooklane/internal/stream"
	"hooklane/loadtest/rig"
)

const tenantPrefix = "neighbour_"

// Flood is some tenants that each have the same endpoints, and publish the same events.
type Flood struct {
	Tenants, Endpoints int
	Events, EventBytes int
	PerBatch           int // zero means as many as a batch may hold

	Ordered, Paused bool
	Fields          []string
	Filter          string

	receivers behaviour
	onTopic   bool // where there are brokers, the events go straight to them
}

type endpoint struct{ id, tenant string }

func tenantName(n int) string { return tenantPrefix + strconv.Itoa(n) }

// CreateEndpoints creates the neighbours' tenants and endpoints.
func (s *Stage) CreateEndpoints(ctx context.Context) {
	row := rig.Row{CA: s.receiver.rootPEM, Fields: s.Fields, Filter: s.Filter}
	if s.Paused {
		row.Status = "paused"
	}
	if s.Ordered {
		row.Ordering = "key"
	}
	for tenant := range s.Tenants {
		row.Tenant = tenantName(tenant)
		s.Must(s.Rig.SetLimit(ctx, row.Tenant, "max_endpoints", max(20, s.Endpoints)))
		var rows []rig.Row
		for n := range s.Endpoints {
			row.ExternalID = strconv.Itoa(tenant*s.Endpoints + n)
			row.URL = s.receiver.url(tenant, "/"+row.ExternalID)
			rows = append(rows, row)
		}
		ids, err := s.Rig.Import(ctx, rows)
		s.Must(err)
		for _, id := range ids {
			s.endpoints = append(s.endpoints, endpoint{id, row.Tenant})
		}
	}
	s.receiver.behave(s.receivers)
}

// order returns data of about that size. Its last item is the one that a filter looks for.
func order(bytes int) string {
	const item, last = `{"sku":"B-20","name":"A thing","n":2},`, `{"sku":"A-17","name":"A thing","n":1}`
	return `{"items":[` + strings.Repeat(item, max(0, bytes-200)/len(item)) + last + `]}`
}

// noise returns data of about that size that no store can compress.
func noise(bytes int) string {
	random := make([]byte, max(0, bytes-200)/4*3)
	_, _ = rand.Read(random) // it never fails
	return `"` + base64.StdEncoding.EncodeToString(random) + `"`
}

// eventOf returns an event in parts. Its tenant comes last, where it takes longest to find.
func eventOf(tenant string, n int, data string) []string {
	return []string{
		fmt.Sprintf(`{"id":%q,"type":"order.paid","ordering_key":"%d","data":`, eventID(n), n%orderingKeys),
		data,
		fmt.Sprintf(`,"tenant":%q}`, tenant),
	}
}

// batchOf returns a request's body with the events in [from, to), and any others.
func batchOf(tenant string, from, to int, data string, others ...string) []string {
	body := []string{`{"events":[`}
	for n := from; n < to; n++ {
		body = append(append(body, eventOf(tenant, n, data)...), ",")
	}
	for _, other := range others {
		body = append(body, other, ",")
	}
	body[len(body)-1] = "]}"
	return body
}

func (s *Stage) perBatch() int {
	return cmp.Or(s.PerBatch, min(event.MaxBatchEvents, event.MaxBatchBytes/s.EventBytes))
}

// publish has all tenants send all their events, as fast as those are taken.
func (s *Stage) publish(ctx context.Context) {
	data, began := order(s.EventBytes), time.Now()
	var tenants sync.WaitGroup
	for tenant := range s.Tenants {
		tenants.Go(func() {
			for from := 0; from < s.Events; from += s.perBatch() {
				if s.onTopic {
					s.paceTopic(ctx, began, from*s.Tenants)
				}
				to := min(from+s.perBatch(), s.Events)
				s.send(ctx, tenantName(tenant), from, to, data)
				s.receiver.tally.owe(tenant*s.Endpoints, s.Endpoints, from, to)
			}
		})
	}
	tenants.Wait()
}

// paceTopic waits until neighbours that have written some records may write more. Nothing but
// a broker's quota slows a producer, and no reader can pass records faster than it can read them.
func (s *Stage) paceTopic(ctx context.Context, began time.Time, written int) {
	const perSecond = 23_000 // half of all that Hooklane is sized for
	s.sleep(ctx, time.Until(began.Add(time.Duration(written)*time.Second/perSecond)))
}

func (s *Stage) send(ctx context.Context, tenant string, from, to int, data string) {
	if !s.onTopic || !s.Rig.HasBrokers() {
		s.insist(ctx, post(batchPath, tenant, batchOf(tenant, from, to, data)...))
		return
	}
	var records []stream.Record
	for n := from; n < to; n++ {
		value := strings.Join(eventOf(tenant, n, data), "")
		records = append(records, stream.Record{Key: []byte(tenant), Value: []byte(value)})
	}
	s.Must(s.Rig.Produce(ctx, records))
}

// publishAndHold gives the node time to meet the endpoints' trouble.
func publishAndHold(d time.Duration) func(*Stage, context.Context) {
	return func(s *Stage, ctx context.Context) {
		s.publish(ctx)
		s.hold(ctx, d)
	}
}

// fillTheDisk publishes until it is refused, and sends the rest in batches that
// cannot be refused, since they hold another tenant's event too.
func (s *Stage) fillTheDisk(ctx context.Context) {
	const bystander = `{"tenant":"bystander","type":"order.paid","data":1}`
	data, tenant, refused := noise(s.EventBytes), tenantName(0), false
	for n := 0; n < s.Events; {
		c := post(batchPath, tenant, batchOf(tenant, n, n+1, data)...)
		if refused {
			c = post(batchPath, "", batchOf(tenant, n, n+1, data, bystander)...)
		}
		if a := s.push(ctx, c); !a.ok() {
			if refused && a.limit() == "" {
				s.Must(fmt.Errorf("a batch of two tenants gave %d: %.300s", a.status, a.body.Raw))
			}
			refused = refused || a.limit() == "waiting_bytes"
			s.Must(ctx.Err())
			continue
		}
		s.receiver.tally.owe(0, s.Endpoints, n, n+1)
		n++
		// At a pace that leaves the backlog with the endpoints, and not with intake.
		s.sleep(ctx, 20*time.Millisecond)
	}
}

// publishAndCrash kills the node while it has deferred events, and again while it has more.
func (s *Stage) publishAndCrash(ctx context.Context) {
	var publishing sync.WaitGroup
	publishing.Go(func() { s.publish(ctx) })
	defer publishing.Wait()
	for eighths := 1; eighths <= 2; eighths++ {
		s.await(ctx, "the neighbours' deliveries", 10*time.Millisecond, s.StallTimeout, func() bool {
			return s.receiver.tally.requests() >= eighths*s.Events*len(s.endpoints)/8
		})
		s.Logger.Info("killing the node", "arrived", s.receiver.tally.requests())
		s.Must(s.Rig.Nodes[0].Kill())
		s.Must(s.Rig.Nodes[0].Start(ctx))
	}
}

// replayAll sends each endpoint all its events again.
func (s *Stage) replayAll(ctx context.Context) {
	const everything = `{"from":"2020-01-01","only_failed":false}`
	var jobs []string
	for _, e := range s.endpoints {
		jobs = append(jobs, s.mustCall(ctx, post(endpointsPath+"/"+e.id+"/replay", e.tenant, everything)).Get("id").Str)
	}
	deadline := time.Now().Add(10 * s.StallTimeout)
	for _, id := range jobs {
		s.await(ctx, "a replay", lookInterval, time.Until(deadline), func() bool {
			job := s.mustCall(ctx, get("/v1/replays/"+id, ""))
			status := job.Get("status").Str
			if status != "running" && status != "completed" {
				s.Must(fmt.Errorf("a replay did not complete: %s", job.Raw))
			}
			return status == "completed"
		})
	}
}

// DeadLetter takes the first line of one, and reports whether it is a neighbour's.
func (s *Stage) DeadLetter(heading gjson.Result) bool {
	if !strings.HasPrefix(heading.Get("tenant").Str, tenantPrefix) {
		return false
	}
	id := heading.Get("endpoint_id").Str
	n := slices.IndexFunc(s.endpoints, func(e endpoint) bool { return e.id == id })
	s.receiver.tally.fail(n, parseEventID(heading.Get("event_id").Str))
	return true
}
