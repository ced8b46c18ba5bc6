// Package notify sends the notices that the recorder raises: to tenants by mail,
// and to the operator as events of a tenant of its own, whose endpoints then get
// them signed and retried like any other.
//
// A tenant's notices go in one mail. Each kind is sent for an endpoint once in
// Config.Repeat, with a count, and an outage that ends before its mail is sent has
// none. Any number of replicas may run. A crash can repeat a notice, but loses none.
package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	pollInterval = 500 * time.Millisecond
	lease        = 2 * time.Minute
	sendTimeout  = 30 * time.Second
	// Nodes repeat their suspicion of the local network every 15 s. After it ends, endpoints need time to be probed.
	holdAfterSuspicion = 10 * time.Minute
	// A change of state is news sooner than a lasting condition is.
	repeatStates = time.Hour
	maxPerMail   = 200
)

// Config holds what Run needs.
type Config struct {
	Registry *registry.Registry
	Store    *store.Store
	Stream   stream.Stream
	Names    stream.Names

	Mailer   *Mailer // nil: no mail is sent
	Operator string  // the tenant that gets the operator's events
	Delay    time.Duration
	Repeat   time.Duration

	Metrics *metrics.Set
	Logger  *slog.Logger
}

type notifier struct{ Config }

// notice is a store.Notice with what says which endpoint it means. A URL's path
// may hold a token, so only its host is given.
type notice struct {
	store.Notice
	Host       string
	ExternalID string
	Egress     model.EgressIPs // of store.NoticeEgress: the list as it is now
}

// errRefused marks a failure that trying again would not fix.
var errRefused = errors.New("refused")

// Run sends notices until ctx ends, and then returns nil.
func Run(ctx context.Context, cfg Config) error {
	cfg.Metrics = cmp.Or(cfg.Metrics, metrics.NewSet())
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	n := notifier{cfg}
	operator := store.NoticeRules{Channel: store.ChannelOperator, Lease: lease}
	mail := store.NoticeRules{Channel: store.ChannelMail, Delay: cfg.Delay, Hold: holdAfterSuspicion, Lease: lease}
	var channels sync.WaitGroup
	channels.Go(func() { n.serve(ctx, operator, n.publish) })
	channels.Go(func() { n.serve(ctx, mail, n.mail) })
	channels.Wait()
	return nil
}

// A sender reports false if the notices had nobody to go to.
type sender func(ctx context.Context, notices []notice) (sent bool, err error)

func (n notifier) serve(ctx context.Context, rules store.NoticeRules, send sender) {
	count := func(result string) {
		n.Metrics.GetOrCreateCounter(`hooklane_notices_total{channel="` + string(rules.Channel) + `",result="` + result + `"}`).Inc()
	}
	for ctx.Err() == nil {
		claimed, err := n.Store.Notices.Claim(ctx, rules, maxPerMail) // the registry reports its own faults
		if len(claimed) > 0 {
			var sent bool
			sent, err = n.deliver(ctx, claimed, send)
			if sent {
				count("sent")
			}
			if err != nil && ctx.Err() == nil {
				count("failed")
				n.Logger.Warn("cannot send a notice", "channel", rules.Channel, "tenant", claimed[0].Tenant,
					"final", errors.Is(err, errRefused), "error", err)
			}
		}
		if err != nil || len(claimed) == 0 {
			_ = task.Sleep(ctx, pollInterval) // the loop checks ctx
		}
	}
}

func (n notifier) deliver(ctx context.Context, claimed []store.Notice, send sender) (sent bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	var notices []notice
	for _, c := range claimed {
		switch described, err := n.describe(ctx, c); {
		case err == nil:
			notices = append(notices, described)
		case !errors.Is(err, store.ErrNotFound): // which is an endpoint that has been deleted since
			return false, err
		}
	}
	if len(notices) > 0 {
		sent, err = send(ctx, notices)
		if err != nil && !errors.Is(err, errRefused) {
			return false, err
		}
	}
	return sent, errors.Join(err, n.Store.Notices.Confirm(context.WithoutCancel(ctx), claimed, n.quiet))
}

func (n notifier) describe(ctx context.Context, c store.Notice) (described notice, err error) {
	described.Notice = c
	if c.Kind == store.NoticeEgress {
		described.Egress, err = n.Registry.EgressIPs(ctx)
	}
	if c.Endpoint == "" {
		return described, err
	}
	e, err := n.Registry.Endpoint(ctx, tenancy.Only(c.Tenant), c.Endpoint)
	server := e.Target.URL
	if d := e.Target.Destination; d != nil {
		server = d.Servers()[0]
	}
	if u, err := url.Parse(server); err == nil {
		described.Host = u.Host
	}
	described.ExternalID = e.ExternalID
	return described, err
}

func (n notifier) quiet(kind store.NoticeKind) time.Duration {
	switch kind {
	case store.NoticeFailing, store.NoticeEgress, store.NoticeRotated: // the end of an outage, or the next change, is told at once
		return 0
	case store.NoticeRecovered, store.NoticeDisabled, store.NoticeSuspect:
		return min(n.Repeat, repeatStates)
	}
	return n.Repeat
}

// operatorEvent is a public format.
type operatorEvent struct {
	ID        string           `json:"id"`
	Type      store.NoticeKind `json:"type"`
	CreatedAt time.Time        `json:"created_at"`
	Data      operatorData     `json:"data"`
}

type operatorData struct {
	Tenant     string    `json:"tenant,omitempty"`
	Endpoint   string    `json:"endpoint_id,omitempty"`
	ExternalID string    `json:"external_id,omitempty"`
	Host       string    `json:"host,omitempty"`
	Count      int64     `json:"count"`
	Since      time.Time `json:"since"`
	Detail     string    `json:"detail,omitempty"`
	Message    string    `json:"message"`

	Egress model.EgressIPs `json:"egress_ips,omitempty"`
}

// publish leaves out the operator's own endpoints, or each failure there would make another event.
func (n notifier) publish(ctx context.Context, notices []notice) (sent bool, err error) {
	listeners, err := n.Registry.Endpoints(ctx, registry.EndpointFilter{Scope: tenancy.Only(n.Operator), Limit: 1})
	if len(listeners.Rows) == 0 || notices[0].Tenant == n.Operator {
		return false, err
	}
	records := make([]stream.Record, len(notices))
	for i, c := range notices {
		value, err := json.Marshal(operatorEvent{
			ID:   model.DeriveID(model.EventPrefix, c.Endpoint, string(c.Kind), fmt.Sprint(int64(c.Time)), fmt.Sprint(c.Count)),
			Type: c.Kind, CreatedAt: c.Time.Time(),
			Data: operatorData{
				Tenant: c.Tenant, Endpoint: c.Endpoint, ExternalID: c.ExternalID, Host: c.Host,
				Count: c.Count, Since: c.First.Time(), Detail: c.Detail, Message: wordingOf(&c.Notice).body, Egress: c.Egress,
			},
		})
		if err != nil {
			return false, err
		}
		records[i] = stream.Record{Topic: n.Names.Events, Key: []byte(n.Operator), Value: value}
	}
	err = n.Stream.Produce(ctx, records)
	return err == nil, err
}
