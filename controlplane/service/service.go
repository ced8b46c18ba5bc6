package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"

	"github.com/VictoriaMetrics/metrics"
	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/resolver"
)

const (
	tenantHeader      = "Hooklane-Tenant"
	idempotencyHeader = "Idempotency-Key"
	specPath          = "/openapi.json"

	defaultMaxEventBytes  = 1 << 20
	defaultMaxConcurrency = 50
	defaultMemoryBytes    = 64 << 20
	defaultMaxCalls       = 4096
	maxIdempotencyKey     = 255
)

// Config holds what New needs. The topics must exist.
type Config struct {
	Registry      *registry.Registry
	Store         *store.Store
	Stream        stream.Stream
	Names         stream.Names
	History       *history.History // nil: its routes answer 501
	Replays       *replay.Service  // set with History; without it too, for dead letters
	Guard         *resolver.Guard  // nil: the default rules
	AllowHTTP     bool
	EgressIPs     []netip.Addr // shown until a list is published
	AdminKey      string
	JWT           JWT
	PortalLink    LinkMaker // nil: there is no such route
	Limits        Limits
	MemoryBytes   int64  // for the bodies in hand, and as much for gRPC's messages and for answers; zero: 64 MiB
	MaxCalls      int    // that tenants have open; zero: 4,096
	MaxEventBytes int    // zero: 1 MiB
	CarryTraces   bool   // write a request's traceparent beside its events
	Platform      string // its name, for the AsyncAPI document
	Version       string
	Metrics       *metrics.Set
	Logger        *slog.Logger

	// DefaultCeiling returns the max_concurrency_ceiling of a tenant that was granted none. It is
	// asked each time, since it follows the nodes' --max-concurrency. Nil: 50.
	DefaultCeiling func() int
}

// Server is the API's http.Handler. Pings are answered only while Run runs.
type Server struct {
	cfg      Config
	adminKey [sha256.Size]byte // hashed, so that comparing reveals not even its length
	tokens   *tokenVerifier    // nil if no JWT is taken
	limits   limiters
	mux      *http.ServeMux
	rules    map[string]rule // by the pattern of the mux
	schemas  huma.Registry
	broker   *broker
	pinger   *pinger
	ingest   *ingest
	shares   *shares
	keys     knownKeys
	messages *memory // see Share
	egress   egressCache
	answers  answerCounts

	answerMemory *memory // see loadContents
}

// New returns a Server that follows the replies topic from now on.
func New(ctx context.Context, cfg Config) (*Server, error) {
	if cfg.AdminKey = strings.TrimSpace(cfg.AdminKey); cfg.AdminKey == "" {
		return nil, errors.New("the admin key must not be empty")
	}
	cfg.Guard = cmp.Or(cfg.Guard, resolver.NewGuard(nil, nil))
	cfg.MaxEventBytes = cmp.Or(cfg.MaxEventBytes, defaultMaxEventBytes)
	if cfg.DefaultCeiling == nil {
		cfg.DefaultCeiling = func() int { return defaultMaxConcurrency }
	}
	cfg.MemoryBytes = cmp.Or(cfg.MemoryBytes, defaultMemoryBytes)
	cfg.MaxCalls = cmp.Or(cfg.MaxCalls, defaultMaxCalls)
	cfg.Version = cmp.Or(cfg.Version, "dev")
	cfg.Metrics = cmp.Or(cfg.Metrics, metrics.NewSet())
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))

	b := &broker{stream: cfg.Stream, topic: cfg.Names.Config}
	s := &Server{
		cfg: cfg, adminKey: sha256.Sum256([]byte(cfg.AdminKey)), tokens: newTokenVerifier(cfg), limits: newLimiters(cfg.Limits),
		mux: http.NewServeMux(), rules: map[string]rule{}, broker: b, answers: newAnswerCounts(cfg.Metrics),
	}
	nodes := newNodeTable(cfg.Logger, cfg.Metrics)
	s.shares = newShares(cfg)
	s.messages = newMemory(cfg.MemoryBytes, s.shares, limitMemory, cfg.Metrics, "hooklane_api_message_bytes")
	s.answerMemory = newMemory(cfg.MemoryBytes, s.shares, limitAnswers, cfg.Metrics, "hooklane_api_answer_bytes")
	s.ingest = newIngest(cfg, b, s.limits.publishes, s.shares, nodes)
	err := s.route()
	if err == nil {
		s.pinger, err = newPinger(ctx, cfg, b, s.limits.pings, s.shares, nodes)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Run reads the results of pings until ctx ends, and then returns nil. Call it once.
func (s *Server) Run(ctx context.Context) error { return s.pinger.run(ctx) }

// Close releases the server. Run must have returned.
func (s *Server) Close() error { return s.pinger.replies.Close() }

// chooseTenant settles the tenant of something new, which the header, the body
// or both may name.
func chooseTenant(header, body string) (string, *problem) {
	switch {
	case header == "" && body == "":
		return "", invalid("tenant_required", "tenant", "is required: give it in the body, or in the header "+tenantHeader)
	case header != "" && body != "" && header != body:
		return "", invalid("tenant_mismatch", "tenant", fmt.Sprintf("is %q in the body, but the call is for %q", body, header))
	}
	return cmp.Or(header, body), nil
}

// tenantOfNew is chooseTenant for a body whose tenant has not been checked.
func tenantOfNew(header, body string) (string, error) {
	tenant, refusal := chooseTenant(header, strings.TrimSpace(body))
	if refusal != nil {
		return "", refusal
	}
	if _, err := model.ParseTenant(tenant); err != nil {
		return "", invalid("tenant_invalid", "tenant", err.Error())
	}
	return tenant, nil
}

// serveUnrouted tells an unknown path from a wrong method.
func (s *Server) serveUnrouted(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		message := "no such route; " + specPath + " lists them"
		if strings.HasSuffix(r.URL.Path, "/") {
			message += ", and none ends in a slash"
		}
		s.writeProblem(w, refuse(http.StatusNotFound, codeNotFound, message))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	s.writeProblem(w, refuse(http.StatusMethodNotAllowed, "method_not_allowed", "this route takes "+strings.Join(allowed, ", ")))
}
