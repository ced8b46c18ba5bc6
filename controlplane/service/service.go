package service

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"time"

	"github.com/VictoriaMetrics/metrics"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/internal/stream"
	"hooklane/internal/task"
	"hooklane/resolver"
)

const (
	// MaxRequestBytes bounds the encoded request of most calls. A front end enforces it, since it does the reading.
	MaxRequestBytes = 64 << 10

	defaultMaxEventBytes  = 1 << 20
	defaultMaxConcurrency = 50
	defaultMaxCalls       = 4096
)

// Config holds what New needs. The topics must exist.
type Config struct {
	Registry       *registry.Registry
	Store          *store.Store
	Stream         stream.Stream
	Names          stream.Names
	History        *history.History // nil: the operations that need it are refused
	Replays        *replay.Service  // needed without History too, to resend dead letters
	Guard          *resolver.Guard  // nil: the default rules
	AllowHTTP      bool
	EgressIPs      []netip.Addr // shown until a list is published
	PortalLink     LinkMaker
	Limits         Limits
	MaxCalls       int    // that all tenants together may have open; zero: 4,096
	MaxEventBytes  int    // zero: 1 MiB
	CarryTraces    bool   // write a request's traceparent beside its events
	Platform       string // the platform's name, for the AsyncAPI document
	OperatorTenant string // gets the notices, and no broadcasts
	Metrics        *metrics.Set
	Logger         *slog.Logger

	// DefaultCeiling returns the max_concurrency_ceiling of a tenant that was granted none. It is
	// asked each time, since it follows the nodes' --max-concurrency. Nil: 50.
	DefaultCeiling func() int
}

// Service is the control plane's use cases, by subject. Pings are answered only while Run runs.
type Service struct {
	Endpoints     Endpoints
	Events        Events
	EventTypes    EventTypes
	History       History
	Replays       Replays
	Cancellations Cancellations
	Broadcasts    Broadcasts
	DeadLetters   DeadLetters
	Tenants       Tenants
	Applications  Applications
	Messages      Messages
	Keys          Keys
	OperatorKeys  OperatorKeys
	AuditLog      AuditLog
	Operator      Operator
	Partitions    Partitions
	EgressIPs     EgressIPs

	core *core
}

// subject is what each group of methods holds. Its methods hand the core to run, and work on the call that they get.
type subject struct{ core *core }

// core is the state that all calls share.
type core struct {
	Config
	urls           urlPolicy
	limiters       limiters
	shares         *shares
	broker         *broker
	nodes          *nodeTable
	pinger         *pinger
	egress         egressCache
	lastMessages   *lru.Cache[string, lastMessage] // by tenant
	acceptedEvents *metrics.Counter
	unindexedDead  *metrics.Gauge
	historyWarning rate.Sometimes
}

// New returns a Service that follows the replies topic from now on.
func New(ctx context.Context, cfg Config) (*Service, error) {
	cfg.MaxEventBytes = cmp.Or(cfg.MaxEventBytes, defaultMaxEventBytes)
	cfg.Metrics = cmp.Or(cfg.Metrics, metrics.NewSet())
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if cfg.DefaultCeiling == nil {
		cfg.DefaultCeiling = func() int { return defaultMaxConcurrency }
	}
	c := &core{
		Config:         cfg,
		historyWarning: rate.Sometimes{Interval: time.Minute},
		urls:           urlPolicy{allowHTTP: cfg.AllowHTTP, guard: cmp.Or(cfg.Guard, resolver.NewGuard(nil, nil))},
		limiters:       newLimiters(cfg.Limits),
		shares:         newShares(cmp.Or(cfg.MaxCalls, defaultMaxCalls), cfg.Metrics),
		broker:         &broker{stream: cfg.Stream, topic: cfg.Names.Config},
		nodes:          newNodeTable(cfg.Logger, cfg.Metrics),
		acceptedEvents: cfg.Metrics.GetOrCreateCounter("hooklane_api_events_accepted_total"),
		unindexedDead:  cfg.Metrics.GetOrCreateGauge("hooklane_api_dead_letters_unindexed", nil),
	}
	var err error
	if c.lastMessages, err = lru.New[string, lastMessage](maxLastMessages); err != nil {
		return nil, err
	}
	if c.pinger, err = newPinger(ctx, c); err != nil {
		return nil, err
	}
	return &Service{
		Endpoints{c}, Events{c}, EventTypes{c}, History{c}, Replays{c}, Cancellations{c}, Broadcasts{c}, DeadLetters{c},
		Tenants{c}, Applications{c}, Messages{c}, Keys{c}, OperatorKeys{c}, AuditLog{c}, Operator{c}, Partitions{c},
		EgressIPs{c}, c,
	}, nil
}

// Run reads the results of pings and the nodes' reports, indexes dead letters,
// publishes broadcasts and moves endpoints, until ctx ends. It then returns nil. Call it once.
func (s *Service) Run(ctx context.Context) error {
	return task.RunInLayers(ctx, []task.Func{
		s.core.pinger.run, s.core.runSources, s.core.runDeadIndex, s.core.runBroadcasts, s.core.runPlacements,
	})
}

// Close releases the service. Run must have returned.
func (s *Service) Close() error { return s.core.pinger.replies.Close() }

// MaxEventBytes returns the size of the largest event that can be published.
func (s *Service) MaxEventBytes() int { return s.core.MaxEventBytes }
