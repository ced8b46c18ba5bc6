package neighbours

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"hooklane/internal/event"
	"hooklane/internal/stream"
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

func (s *Stage) createEndpoints(ctx context.Context) error {
	const rowsPerImport = 250
	for tenant := range s.Tenants {
		limit := []string{fmt.Sprintf(`{"max_endpoints":%d}`, max(20, s.Endpoints))}
		if _, err := s.must(ctx, call{http.MethodPatch, "/v1/tenants/" + tenantName(tenant), "", limit}); err != nil {
			return err
		}
		var rows []string
		for n := range s.Endpoints {
			rows = append(rows, s.row(tenant, tenant*s.Endpoints+n))
		}
		for some := range slices.Chunk(rows, rowsPerImport) {
			body, _ := json.Marshal(map[string][]string{"rows": some}) // of strings
			report, err := s.must(ctx, post("/v1/endpoint_import", "", string(body)))
			if err != nil {
				return err
			}
			for _, row := range report.Get("rows").Array() {
				if message := row.Get("message").Str; message != "" {
					return fmt.Errorf("an endpoint was refused: %s", message)
				}
				s.endpoints = append(s.endpoints, endpoint{row.Get("id").Str, tenantName(tenant)})
			}
		}
	}
	s.receiver.behave(s.receivers)
	return nil
}

func (s *Stage) row(tenant, n int) string {
	row := struct {
		Tenant     string   `json:"tenant"`
		ExternalID string   `json:"external_id"`
		URL        string   `json:"url"`
		CA         string   `json:"ca_certificate"`
		Status     string   `json:"status,omitempty"`
		Ordering   string   `json:"ordering,omitempty"`
		Fields     []string `json:"fields,omitempty"`
		Filter     string   `json:"filter,omitempty"`
	}{
		Tenant: tenantName(tenant), ExternalID: strconv.Itoa(n), URL: s.receiver.url(tenant, "/"+strconv.Itoa(n)),
		CA: s.receiver.rootPEM, Fields: s.Fields, Filter: s.Filter,
	}
	if s.Paused {
		row.Status = "paused"
	}
	if s.Ordered {
		row.Ordering = "key"
	}
	text, _ := json.Marshal(row) // of strings
	return string(text)
}

func (s *Stage) resumeEndpoints(ctx context.Context) error {
	if !s.Paused {
		return nil
	}
	for _, e := range s.endpoints {
		if _, err := s.must(ctx, post(endpointsPath+"/"+e.id+"/resume", e.tenant)); err != nil {
			return err
		}
	}
	return nil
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
func (s *Stage) publish(ctx context.Context) error {
	data, began := order(s.EventBytes), time.Now()
	tenants, ctx := errgroup.WithContext(ctx)
	for tenant := range s.Tenants {
		tenants.Go(func() error {
			for from := 0; from < s.Events; from += s.perBatch() {
				if s.onTopic {
					if err := paceTopic(ctx, began, from*s.Tenants); err != nil {
						return err
					}
				}
				to := min(from+s.perBatch(), s.Events)
				if err := s.send(ctx, tenantName(tenant), from, to, data); err != nil {
					return err
				}
				s.receiver.tally.owe(tenant*s.Endpoints, s.Endpoints, from, to)
			}
			return nil
		})
	}
	return tenants.Wait()
}

// paceTopic waits until a flood that has written some records may write more. Nothing but
// a broker's quota slows a producer, and no reader can pass records faster than it can read them.
func paceTopic(ctx context.Context, began time.Time, written int) error {
	const perSecond = 23_000 // half of all that Hooklane is sized for
	return stream.Sleep(ctx, time.Until(began.Add(time.Duration(written)*time.Second/perSecond)))
}

func (s *Stage) send(ctx context.Context, tenant string, from, to int, data string) error {
	if s.onTopic {
		var records []stream.Record
		for n := from; n < to; n++ {
			records = append(records, stream.Record{
				Key: []byte(tenant), Value: []byte(strings.Join(eventOf(tenant, n, data), "")),
			})
		}
		if written, err := s.service.Produce(ctx, records); written {
			return err
		}
	}
	return s.insist(ctx, post(batchPath, tenant, batchOf(tenant, from, to, data)...))
}

// publishAndHold gives the node time to meet the endpoints' trouble.
func publishAndHold(d time.Duration) func(*Stage, context.Context) error {
	return func(s *Stage, ctx context.Context) error {
		if err := s.publish(ctx); err != nil {
			return err
		}
		return s.hold(ctx, time.Duration(float64(d)*max(s.scale, 0.25)))
	}
}

// fillTheDisk publishes until it is refused, and sends the rest in batches that
// cannot be refused, since they hold another tenant's event too.
func (s *Stage) fillTheDisk(ctx context.Context) error {
	const bystander = `{"tenant":"bystander","type":"order.paid","data":1}`
	data, tenant, refused := noise(s.EventBytes), tenantName(0), false
	for n := 0; n < s.Events; {
		c := post(batchPath, tenant, batchOf(tenant, n, n+1, data)...)
		if refused {
			c = post(batchPath, "", batchOf(tenant, n, n+1, data, bystander)...)
		}
		if a := s.push(ctx, c); !a.ok() {
			if refused && a.limit() == "" {
				return fmt.Errorf("a batch of two tenants gave %d: %.300s", a.status, a.body.Raw)
			}
			refused = refused || a.limit() == "waiting_bytes"
			continue
		}
		s.receiver.tally.owe(0, s.Endpoints, n, n+1)
		n++
		// At a pace that leaves the backlog with the endpoints, and not with intake.
		if err := stream.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// publishAndCrash kills the node while it has deferred events, and again while it has more.
func (s *Stage) publishAndCrash(ctx context.Context) error {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return s.publish(ctx) })
	both.Go(func() error {
		for part := 1; part <= 2; part++ {
			for end := time.Now().Add(s.stallTimeout); s.receiver.tally.requests() < part*s.Events*len(s.endpoints)/8; {
				if time.Now().After(end) {
					return fmt.Errorf("the flood did not get under way in %v", s.stallTimeout)
				}
				if err := stream.Sleep(ctx, 10*time.Millisecond); err != nil {
					return err
				}
			}
			s.logger.Info("killing the node", "arrived", s.receiver.tally.requests())
			if err := cmp.Or(s.service.KillNode(), s.service.StartNode(ctx)); err != nil {
				return err
			}
		}
		return nil
	})
	return both.Wait()
}

// replayAll sends each endpoint all its events again.
func (s *Stage) replayAll(ctx context.Context) error {
	var running []string
	for _, e := range s.endpoints {
		job, err := s.must(ctx, post(endpointsPath+"/"+e.id+"/replay", e.tenant, `{"from":"2020-01-01","only_failed":false}`))
		if err != nil {
			return err
		}
		running = append(running, job.Get("id").Str)
	}
	for end := time.Now().Add(10 * s.stallTimeout); len(running) > 0; {
		job, err := s.must(ctx, call{method: http.MethodGet, path: "/v1/replays/" + running[0]})
		switch status := job.Get("status").Str; {
		case err != nil:
			return err
		case status == "completed":
			running = running[1:]
		case status != "running" || time.Now().After(end):
			return fmt.Errorf("a replay did not complete: %s", job.Raw)
		default:
			if err := stream.Sleep(ctx, lookInterval); err != nil {
				return err
			}
		}
	}
	return nil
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
