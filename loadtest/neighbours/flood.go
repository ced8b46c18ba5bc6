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
func (d *Driver) CreateEndpoints(ctx context.Context) {
	row := rig.Row{Policy: rig.Policy{CA: d.receiver.rootPEM, Fields: d.Fields, Filter: d.Filter}}
	if d.Paused {
		row.Status = "paused"
	}
	if d.Ordered {
		row.Ordering = "key"
	}
	for tenant := range d.Tenants {
		row.Tenant = tenantName(tenant)
		d.Must(d.Rig.SetLimit(ctx, row.Tenant, "max_endpoints", max(20, d.Endpoints)))
		var rows []rig.Row
		for n := range d.Endpoints {
			row.ExternalID = strconv.Itoa(tenant*d.Endpoints + n)
			row.URL = d.receiver.url(tenant, "/"+row.ExternalID)
			rows = append(rows, row)
		}
		ids, err := d.Rig.Import(ctx, rows)
		d.Must(err)
		for _, id := range ids {
			d.endpoints = append(d.endpoints, endpoint{id, row.Tenant})
		}
	}
	d.receiver.behave(d.receivers)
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

func (d *Driver) perBatch() int {
	return cmp.Or(d.PerBatch, min(event.MaxBatchEvents, event.MaxBatchBytes/d.EventBytes))
}

// publish has all tenants send all their events, as fast as those are taken.
func (d *Driver) publish(ctx context.Context) {
	data, began := order(d.EventBytes), time.Now()
	var tenants sync.WaitGroup
	for tenant := range d.Tenants {
		tenants.Go(func() {
			for from := 0; from < d.Events; from += d.perBatch() {
				if d.onTopic {
					d.paceTopic(ctx, began, from*d.Tenants)
				}
				to := min(from+d.perBatch(), d.Events)
				d.send(ctx, tenantName(tenant), from, to, data)
				d.receiver.tracker.expect(tenant*d.Endpoints, d.Endpoints, from, to)
			}
		})
	}
	tenants.Wait()
}

// paceTopic waits until neighbours that have written some records may write more. Nothing but
// a broker's quota slows a producer, and no reader can pass records faster than it can read them.
func (d *Driver) paceTopic(ctx context.Context, began time.Time, written int) {
	const perSecond = 23_000 // half of all that Hooklane is sized for
	d.sleep(ctx, time.Until(began.Add(time.Duration(written)*time.Second/perSecond)))
}

func (d *Driver) send(ctx context.Context, tenant string, from, to int, data string) {
	if !d.onTopic || !d.Rig.HasBrokers() {
		d.callUntilAccepted(ctx, post(batchPath, tenant, batchOf(tenant, from, to, data)...))
		return
	}
	var records []stream.Record
	for n := from; n < to; n++ {
		value := strings.Join(eventOf(tenant, n, data), "")
		records = append(records, stream.Record{Key: []byte(tenant), Value: []byte(value)})
	}
	d.Must(d.Rig.Produce(ctx, records))
}

// publishAndHold gives the node time to meet the endpoints' trouble.
func publishAndHold(duration time.Duration) func(*Driver, context.Context) {
	return func(d *Driver, ctx context.Context) {
		d.publish(ctx)
		d.hold(ctx, duration)
	}
}

// fillTheDisk publishes until it is refused, and sends the rest in batches that
// cannot be refused, since they hold another tenant's event too.
func (d *Driver) fillTheDisk(ctx context.Context) {
	const bystander = `{"tenant":"bystander","type":"order.paid","data":1}`
	data, tenant, refused := noise(d.EventBytes), tenantName(0), false
	for n := 0; n < d.Events; {
		c := post(batchPath, tenant, batchOf(tenant, n, n+1, data)...)
		if refused {
			c = post(batchPath, "", batchOf(tenant, n, n+1, data, bystander)...)
		}
		if a := d.callAsNeighbour(ctx, c); !a.ok() {
			if refused && a.limit() == "" {
				d.Must(fmt.Errorf("a batch of two tenants gave %d: %.300s", a.status, a.body.Raw))
			}
			refused = refused || a.limit() == "waiting_bytes"
			d.Must(ctx.Err())
			continue
		}
		d.receiver.tracker.expect(0, d.Endpoints, n, n+1)
		n++
		// At a pace that leaves the backlog with the endpoints, and not with intake.
		d.sleep(ctx, 20*time.Millisecond)
	}
}

// publishAndCrash kills the node while it has deferred events, and again while it has more.
func (d *Driver) publishAndCrash(ctx context.Context) {
	var publishing sync.WaitGroup
	publishing.Go(func() { d.publish(ctx) })
	defer publishing.Wait()
	for eighths := 1; eighths <= 2; eighths++ {
		d.await(ctx, "the neighbours' deliveries", 10*time.Millisecond, d.StallTimeout, func() bool {
			return d.receiver.tracker.requests() >= eighths*d.Events*len(d.endpoints)/8
		})
		d.Logger.Info("killing the node", "arrived", d.receiver.tracker.requests())
		d.Must(d.Rig.Nodes[0].Kill())
		d.Must(d.Rig.Nodes[0].Start(ctx))
	}
}

// replayAll sends each endpoint all its events again.
func (d *Driver) replayAll(ctx context.Context) {
	const everything = `{"from":"2020-01-01","only_failed":false}`
	var jobs []string
	for _, e := range d.endpoints {
		jobs = append(jobs, d.mustCall(ctx, post(endpointsPath+"/"+e.id+"/replay", e.tenant, everything)).Get("id").Str)
	}
	deadline := time.Now().Add(10 * d.StallTimeout)
	for _, id := range jobs {
		d.await(ctx, "a replay", sampleInterval, time.Until(deadline), func() bool {
			job := d.mustCall(ctx, get("/v1/replays/"+id, ""))
			status := job.Get("status").Str
			if status != "running" && status != "completed" {
				d.Must(fmt.Errorf("a replay did not complete: %s", job.Raw))
			}
			return status == "completed"
		})
	}
}

// DeadLetter takes the first line of one, and reports whether it is a neighbour's.
func (d *Driver) DeadLetter(heading gjson.Result) bool {
	if !strings.HasPrefix(heading.Get("tenant").Str, tenantPrefix) {
		return false
	}
	id := heading.Get("endpoint_id").Str
	n := slices.IndexFunc(d.endpoints, func(e endpoint) bool { return e.id == id })
	d.receiver.tracker.fail(n, parseEventID(heading.Get("event_id").Str))
	return true
}
