package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/resolver"
)

const (
	tenantHeader      = "Hooklane-Tenant"
	idempotencyHeader = "Idempotency-Key"
	specPath          = "/openapi.json"

	defaultMaxEventBytes  = 1 << 20
	defaultMaxConcurrency = 50
	maxIdempotencyKey     = 255
)

// Config holds what New needs. The topics must exist.
type Config struct {
	Registry       *registry.Registry
	Stream         stream.Stream
	Names          stream.Names
	Sealer         *seal.Sealer
	Guard          *resolver.Guard // nil: the default rules
	AllowHTTP      bool
	AdminKey       string
	MaxEventBytes  int // zero: 1 MiB
	MaxConcurrency int // the ceiling of a tenant that has none of its own; zero: 50
	Version        string
	Metrics        *metrics.Set
	Logger         *slog.Logger
}

// Server is the API's http.Handler. Pings are answered only while Run runs.
type Server struct {
	cfg      Config
	adminKey [sha256.Size]byte // hashed, so that comparing reveals not even its length
	mux      *http.ServeMux
	broker   *broker
	pinger   *pinger
	ingest   *ingest
}

// New returns a Server that follows the replies topic from now on.
func New(ctx context.Context, cfg Config) (*Server, error) {
	if cfg.AdminKey = strings.TrimSpace(cfg.AdminKey); cfg.AdminKey == "" {
		return nil, errors.New("the admin key must not be empty")
	}
	cfg.Guard = cmp.Or(cfg.Guard, resolver.NewGuard(nil, nil))
	cfg.MaxEventBytes = cmp.Or(cfg.MaxEventBytes, defaultMaxEventBytes)
	cfg.MaxConcurrency = cmp.Or(cfg.MaxConcurrency, defaultMaxConcurrency)
	cfg.Version = cmp.Or(cfg.Version, "dev")
	cfg.Metrics = cmp.Or(cfg.Metrics, metrics.NewSet())
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))

	b := &broker{stream: cfg.Stream, topic: cfg.Names.Config}
	s := &Server{cfg: cfg, adminKey: sha256.Sum256([]byte(cfg.AdminKey)), mux: http.NewServeMux(), broker: b, ingest: newIngest(cfg, b)}
	err := s.route()
	if err == nil {
		s.pinger, err = newPinger(ctx, cfg, b)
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

// ServeHTTP admits a request, and hands it to its route.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != specPath {
		if err := s.admit(r.Header); err != nil {
			s.writeProblem(w, err)
			return
		}
	}
	s.mux.ServeHTTP(w, r)
}

// admit checks the headers that all routes share.
func (s *Server) admit(h http.Header) error {
	scheme, key, _ := strings.Cut(h.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return refuse(http.StatusUnauthorized, "unauthorized", "send the admin key in the header Authorization: Bearer KEY")
	}
	if sum := sha256.Sum256([]byte(strings.TrimSpace(key))); subtle.ConstantTimeCompare(sum[:], s.adminKey[:]) != 1 {
		return refuse(http.StatusUnauthorized, "unauthorized", "the key is not valid")
	}
	// An empty header is refused, because no header means every tenant.
	if tenants := h[tenantHeader]; len(tenants) > 0 {
		if len(slices.Compact(slices.Clone(tenants))) > 1 {
			return invalid("tenant_invalid", tenantHeader, "is given twice, with different values")
		}
		tenant, err := model.ParseTenant(tenants[0])
		if err != nil {
			return invalid("tenant_invalid", tenantHeader, err.Error())
		}
		h.Set(tenantHeader, tenant)
	}
	if h.Get(idempotencyHeader) == "" {
		if key := h.Get("X-" + idempotencyHeader); key != "" {
			h.Set(idempotencyHeader, key)
		}
	}
	if len(h.Get(idempotencyHeader)) > maxIdempotencyKey {
		return invalid(codeInvalid, idempotencyHeader, fmt.Sprintf("must be at most %d bytes", maxIdempotencyKey))
	}
	if coding := h.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return refuse(http.StatusUnsupportedMediaType, "encoding_unsupported", "send the body uncompressed, with no Content-Encoding")
	}
	return nil
}

// chooseTenant settles the tenant of something new, which the header, the body
// or both may name.
func chooseTenant(header, body string) (string, *problem) {
	switch {
	case header == "" && body == "":
		return "", invalid("tenant_required", "tenant", "is required: give it in the body, or in the header "+tenantHeader)
	case header != "" && body != "" && header != body:
		return "", invalid("tenant_mismatch", "tenant", fmt.Sprintf("is %q in the body, but %q in the header %s", body, header, tenantHeader))
	}
	return cmp.Or(header, body), nil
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
