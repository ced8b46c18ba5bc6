package scenario

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"hooklane/internal/model"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// Feature is Steady with one thing changed. It shows what that thing costs.
type Feature struct {
	Case     string        `arg:"" help:"What to change: plain, batches, posts, grpc, ed25519, fields, filter, version, cloudevents, template, batch, http2, ordered, proxy, replay, kafka, sqs, eventbridge or pubsub."`
	Bytes    int           `default:"2048" help:"The size of an event."`
	Duration time.Duration `default:"8s" help:"How long to measure."`
	WarmUp   time.Duration `default:"5s" help:"How long to send before measuring."`

	variation
}

// variation is how a case differs from the plain one.
type variation struct {
	through   rig.Interface
	policy    rig.Policy
	unchecked bool // the receivers do not know what to expect
	http2     bool
	proxy     bool
	replay    bool
	queue     model.DestinationType
}

const (
	olderVersion = "2026-01-01"
	// In the older version, a field has another name, and so has a field of each item.
	versionedType = `{"name":"` + traffic.EventType + `","versions":[{"api_version":"` + olderVersion + `"},
		{"api_version":"2026-06-01","steps":[{"op":"rename","path":"data.total","to":"amount"},
		{"op":"rename","path":"data.items.quantity","to":"count"}]}]}`

	featureEndpoints, featureConcurrency = 256, 8
	// Queues get as many attempts at once, for fewer endpoints, as it is the busy ones that can batch.
	queueEndpoints = 8
	orderingKeys   = 5000
	// maxOutstandingBytes keeps large events from only filling the node's queues.
	maxOutstandingBytes = 32 << 20
)

var quickBatches = model.Batching{MaxEvents: 100, MaxWait: model.Duration(50 * time.Millisecond)}

var variations = map[string]variation{
	"plain":       {},
	"batches":     {through: rig.Batches},
	"posts":       {through: rig.SinglePosts},
	"grpc":        {through: rig.GRPC},
	"ed25519":     {policy: rig.Policy{Signature: model.SchemeEd25519}, unchecked: true},
	"fields":      {policy: rig.Policy{Fields: []string{"id", "total", "customer.email", "items.sku"}}, unchecked: true},
	"filter":      {policy: rig.Policy{Filter: `data.total >= 0 && data.?customer.email.orValue("") != "nobody"`}},
	"version":     {policy: rig.Policy{Version: olderVersion}, unchecked: true},
	"cloudevents": {policy: rig.Policy{Payload: "cloudevents"}, unchecked: true},
	"template":    {policy: rig.Policy{Template: "slack"}, unchecked: true},
	"batch":       {policy: rig.Policy{Batch: quickBatches}, unchecked: true},
	"http2":       {http2: true},
	"ordered":     {policy: rig.Policy{Ordering: "key"}},
	"proxy":       {proxy: true},
	"replay":      {replay: true},
	"kafka":       {queue: model.DestinationKafka},
	"sqs":         {queue: model.DestinationSQS},
	"eventbridge": {queue: model.DestinationEventBridge},
	"pubsub":      {queue: model.DestinationPubSub},
}

func (s *Feature) plan() (plan, error) {
	var known bool
	if s.variation, known = variations[s.Case]; !known {
		return plan{}, fmt.Errorf("the case must be one of %s", strings.Join(slices.Sorted(maps.Keys(variations)), ", "))
	}
	if s.Bytes < traffic.MinBytes || s.Bytes > traffic.MaxBytes {
		return plan{}, fmt.Errorf("--bytes must be from %d to %d", traffic.MinBytes, traffic.MaxBytes)
	}
	p := plan{name: "feature", setup: farm.Setup{Sizes: []traffic.Size{{Bytes: s.Bytes, Share: 1}}}}
	p.kafka = s.queue == model.DestinationKafka
	p.adjust = func(o *Options, c *rig.Config) {
		o.Floor, c.Through, c.Proxy, c.History = 0, s.through, s.proxy, c.History || s.replay
		if p.kafka { // the run's broker has no TLS
			c.Args = append(c.Args, "--allow-http")
		}
	}
	return p, errors.Join(flagMin("duration", s.Duration, shortest), flagMin("warm-up", s.WarmUp, 0))
}

func (s *Feature) play(r *run) window {
	if s.policy.Version != "" {
		r.must(r.Call(r.ctx, http.MethodPost, "/v1/event_types", versionedType))
	}
	count, policy := featureEndpoints, s.policy
	policy.MaxConcurrency = featureConcurrency
	if s.queue != "" {
		count, policy.MaxConcurrency = queueEndpoints, featureConcurrency*featureEndpoints/queueEndpoints
		defer r.playQueue(s.queue, &policy, span{r.endpoints, r.endpoints + count})()
	}
	endpoints := r.addEndpoints(count, policy)
	r.behave(endpoints, farm.Behaviour{Unchecked: s.unchecked, OnlyHTTP2: s.http2})
	r.warmUp(endpoints)

	flow := traffic.Flow{MaxOutstanding: min(maxOutstanding, maxOutstandingBytes/s.Bytes), Route: endpoints.inTurn}
	if s.policy.Ordering != "" {
		flow.Route = func(event int) traffic.Address {
			key := keyAmong(orderingKeys, event)
			return traffic.Address{Endpoint: endpoints.inTurn(key).Endpoint, OrderingKey: key}
		}
	}
	var w window
	if s.replay {
		w = s.playReplay(r, flow)
	} else {
		w = r.offerMeasured(flow, s.WarmUp, r.profiled(s.Duration))
	}
	r.drain() // while the receivers still know not to check
	used := w.to.spent.hooklane() - w.from.spent.hooklane()
	r.report.note("hooklane_cpu_us_per_attempt", ratio(microseconds(used), float64(w.to.requests-w.from.requests)))
	return w
}

// playReplay delivers events for the warm-up, and measures one replay of them all.
func (s *Feature) playReplay(r *run, flow traffic.Flow) window {
	r.offer(flow, r.lasting(s.WarmUp))
	r.drain()
	events := r.ledger.Progress().Entered
	r.countDown(r.DrainTimeout, func() int { return 2*events - r.inHistory() })

	start := r.snapshot()
	r.must(r.Call(r.ctx, http.MethodPost, "/v1/replays", `{"from":"2020-01-01","only_failed":false}`))
	left := r.countDown(r.DrainTimeout, func() int { return start.requests + events - r.seen().requests })
	r.report.atMost("not_replayed", float64(left), 0)
	return r.since(start)
}
