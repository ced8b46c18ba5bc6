package scenario

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/loadtest/traffic"
)

const pastTenantPrefix = "past_"

// pastTraffic writes events and outcomes as a platform and its nodes would have, and knows what the history must then hold.
// A few tenants have many of the events, each event has a resource id, and 3% of attempts fail.
type pastTraffic struct {
	r      *run
	random *rand.Rand
	out    stream.RecordBuffer
	events int

	tenants []pastTenant
}

type pastTenant struct {
	id        string
	endpoints []string
	events    int64
	bytes     int64
	failed    int64
}

func (t *pastTenant) attempts() int64 { return t.events * int64(len(t.endpoints)) }

func newPastTraffic(r *run, tenants int, seed uint64) *pastTraffic {
	p := &pastTraffic{r: r, random: rand.New(rand.NewPCG(seed, 1)), tenants: make([]pastTenant, tenants)}
	for i := range p.tenants {
		t := &p.tenants[i]
		t.id = pastTenantPrefix + strconv.Itoa(i)
		for n := range 1 + i%2 {
			t.endpoints = append(t.endpoints, model.DeriveID(model.EndpointPrefix, t.id, strconv.Itoa(n)))
		}
	}
	return p
}

// register creates the endpoints, whose lists the API would otherwise not show.
func (p *pastTraffic) register() {
	for i := range p.tenants {
		t := &p.tenants[i]
		for n := range t.endpoints {
			body := fmt.Sprintf(`{"tenant":%q,"url":"https://past.%s/%d","verify":false}`, t.id, p.r.Farms[0].Domain, n)
			created, err := p.r.Post(p.r.ctx, "/v1/webhook_endpoints", body)
			p.r.must(err)
			t.endpoints[n] = gjson.GetBytes(created, "id").Str
		}
	}
}

func (p *pastTraffic) introduceTenants() {
	for i := range p.tenants {
		p.add(&p.tenants[i])
	}
	p.flush()
}

// write returns how many attempts it has written, which may be one more than was asked for.
func (p *pastTraffic) write(attempts int) (written int) {
	for written < attempts {
		share := p.random.Float64()
		t := &p.tenants[int(share*share*float64(len(p.tenants)))]
		p.add(t)
		written += len(t.endpoints)
	}
	p.flush()
	return written
}

func (p *pastTraffic) flush() {
	topics, _ := p.r.Topics()
	p.r.must(p.out.Flush(p.r.ctx, topics))
}

func (p *pastTraffic) add(t *pastTenant) {
	const flushBytes = 1 << 20
	_, names := p.r.Topics()
	now := time.Now()
	id, stamp := model.NewID(model.EventPrefix, now), model.MillisOf(now)
	p.out.Add(names.Events, t.id, func(dst []byte) []byte {
		return fmt.Appendf(dst, `{"id":%q,"type":%q,"resource_id":"ord_%d","data":%s}`,
			id, traffic.EventType, p.events, p.r.generator.Corpus.DataOf(p.events))
	})
	record := &p.out.Records()[len(p.out.Records())-1]
	record.Time = now
	p.events, t.events, t.bytes = p.events+1, t.events+1, t.bytes+int64(len(record.Value))
	for _, endpoint := range t.endpoints {
		o := model.Outcome{
			Kind: model.OutcomeAttempt, Time: stamp, Tenant: t.id, Endpoint: endpoint, EventID: id, EventType: traffic.EventType,
			EventTime: stamp, Routed: stamp, Deadline: stamp.Add(72 * time.Hour), Attempts: 1, Trigger: model.TriggerEvent,
			Status: model.DeliveryDelivered,
			Result: model.Result{
				StartedAt: now, Duration: time.Duration(100+p.random.IntN(400)) * time.Millisecond, StatusCode: 200,
				Snippet: "ok", EgressIP: netip.AddrFrom4([4]byte{192, 0, 2, 7}), Checksum: p.random.Uint32(),
			},
		}
		if p.random.IntN(100) < 3 {
			o.Status, o.Next = model.DeliveryPending, stamp.Add(15*time.Second)
			o.Result.StatusCode, o.Result.Snippet = 503, "<h1>Service Unavailable</h1>"
			t.failed++
		}
		p.out.Add(names.Outcomes, endpoint, o.Append)
	}
	if p.out.Bytes() >= flushBytes {
		p.flush()
	}
}

// get returns the answer to a GET of the API.
func (p *pastTraffic) get(tenant, path string) []byte {
	answer, err := p.r.Get(p.r.ctx, tenant, path)
	p.r.must(err)
	return answer
}

// checkUsage compares each tenant's counts.
func (p *pastTraffic) checkUsage() {
	counted := map[string][4]int64{}
	for line := range strings.Lines(string(p.get("", "/v1/usage?format=csv"))) {
		var day, tenant string
		var events, bytes, attempts, succeeded, failed int64
		if _, err := fmt.Sscan(strings.ReplaceAll(line, ",", " "), &day, &tenant, &events, &bytes, &attempts, &succeeded, &failed); err == nil {
			sum := counted[tenant] // a run may cross midnight
			counted[tenant] = [...]int64{sum[0] + events, sum[1] + bytes, sum[2] + attempts, sum[3] + failed}
		}
	}
	var wrong float64
	for i := range p.tenants {
		if t := &p.tenants[i]; counted[t.id] != [...]int64{t.events, t.bytes, t.attempts(), t.failed} {
			wrong++
		}
	}
	p.r.report.atMost("tenants_with_wrong_usage", wrong, 0)
}

// checkAttempts reads every list to its end.
func (p *pastTraffic) checkAttempts() {
	var wrongLists, wrongStats, attempts float64
	for i := range p.tenants {
		t := &p.tenants[i]
		lists := []string{"/v1/events"}
		for _, endpoint := range t.endpoints {
			path := "/v1/webhook_endpoints/" + endpoint
			lists = append(lists, path+"/attempts", path+"/deliveries")
			if gjson.GetBytes(p.get("", path+"/stats"), "total.attempts").Int() != t.events {
				wrongStats++
			}
		}
		for _, path := range lists {
			if rows, distinct := p.list(t, path); rows != t.events || distinct != t.events {
				p.r.Logger.Warn("a list is wrong", "tenant", t.id, "path", path, "rows", rows, "distinct", distinct, "want", t.events)
				wrongLists++
			}
		}
		attempts += float64(t.attempts())
	}
	p.r.report.note("attempts_checked", attempts)
	p.r.report.atMost("wrong_lists", wrongLists, 0)
	p.r.report.atMost("endpoints_with_wrong_stats", wrongStats, 0)
}

// list counts the rows of a list. An event that lacks its payload does not count.
func (p *pastTraffic) list(t *pastTenant, path string) (rows, distinct int64) {
	tenant, ids := "", map[string]bool{}
	if path == "/v1/events" {
		tenant = t.id
	}
	for cursor := ""; ; {
		page := gjson.ParseBytes(p.get(tenant, path+"?limit=250&cursor="+url.QueryEscape(cursor)))
		for _, row := range page.Get("data").Array() {
			if !row.Get("payload_expired").Bool() {
				rows, ids[row.Get("id").Str] = rows+1, true
			}
		}
		if cursor = page.Get("next_cursor").Str; cursor == "" {
			return rows, int64(len(ids))
		}
	}
}
