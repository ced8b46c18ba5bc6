package svix

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

const (
	prefix = "/api/v1"
	// ingestPrefix is of another product, which Svix's SDKs call at the same server.
	ingestPrefix = "/ingest" + prefix
)

// Serves reports whether a path is this package's.
func Serves(path string) bool {
	return strings.HasPrefix(path, prefix+"/") || strings.HasPrefix(path, ingestPrefix+"/")
}

// Links reads the portal's links, whose tokens are also keys to this API. The portal is one.
type Links interface {
	TokenOf(link string) string
	CallerOf(ctx context.Context, token string) (auth.Caller, error)
	End(ctx context.Context, token string) (found bool, _ error)
}

// Server is the http.Handler of the paths that Serves reports.
type Server struct {
	shared  *frontend.Shared
	service *service.Service
	links   Links
	mux     *http.ServeMux
}

// New returns a Server.
func New(shared *frontend.Shared, links Links) *Server {
	s := &Server{shared: shared, service: shared.Service, links: links, mux: http.NewServeMux()}
	for _, rt := range routes() {
		method, path, _ := strings.Cut(rt.pattern, " ")
		s.handle(method+" "+prefix+path, rt)
	}
	s.handle("/", route{op: service.OpAny, serve: serveUnrouted})
	return s
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A page of any site may call with a portal link's token. No cookie counts here, so that gives a stranger nothing.
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Cache-Control", "no-store")
	if r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != "" {
		w.Header().Set("Access-Control-Allow-Methods", strings.Join(methods, ", "))
		w.Header().Set("Access-Control-Allow-Headers", "Authorization, *")
		w.WriteHeader(http.StatusNoContent)
		return
	}
	// Older SDKs end each path in a slash.
	r.URL.Path, r.URL.RawPath = strings.TrimRight(r.URL.Path, "/"), strings.TrimRight(r.URL.RawPath, "/")
	s.mux.ServeHTTP(w, r)
}

func (s *Server) handle(pattern string, rt route) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{Server: s, w: w, r: r, ctx: r.Context()}
		if err := x.serve(rt); err != nil {
			x.refuse(err)
		}
		s.shared.CountRequest(r.Context(), x.status)
	})
}

// exchange is one request and its answer.
type exchange struct {
	*Server
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context

	by          auth.Caller // acting for the application, if the path has one
	app         service.App // zero if the path has none, or the route may create it and it does not exist
	idempotency service.Idempotency
	status      int
}

// serve has the service admit the request before its body is read.
func (x *exchange) serve(rt route) (err error) {
	if rt.op.Permission == auth.Public {
		return rt.serve(x)
	}
	if x.by, err = x.identify(); err != nil {
		return err
	}
	// An operator's call counts toward the shares of the application's tenant, so that is found first.
	// A tenant's call is counted before it costs a look-up.
	if x.by.IsOperator() {
		if err := x.findApp(rt); err != nil {
			return err
		}
	}
	ctx, done, err := x.shared.Admit(x.ctx, x.by, rt.op)
	if err != nil {
		return err
	}
	defer done()
	x.ctx = ctx
	if !x.by.IsOperator() {
		if err := x.findApp(rt); err != nil {
			return err
		}
	}
	return rt.serve(x)
}

func (x *exchange) identify() (auth.Caller, error) {
	by, err := x.shared.Identify(x.ctx, x.r.Header)
	if _, unknown := errors.AsType[auth.Error](err); !unknown {
		return by, err
	}
	token, _ := frontend.BearerToken(x.r.Header)
	by, linkErr := x.links.CallerOf(x.ctx, token)
	if _, noLink := errors.AsType[auth.Error](linkErr); noLink {
		return by, err // which says more, such as that the key has expired
	}
	return by, linkErr
}

func (x *exchange) findApp(rt route) error {
	name := x.r.PathValue("app")
	if name == "" {
		return nil
	}
	err := x.enter(name)
	if rt.createsApp && isNotFound(err) {
		return nil
	}
	return err
}

// enter makes the rest of the request act for an application.
func (x *exchange) enter(name string) error {
	app, err := x.service.Applications.Find(x.ctx, x.by, name)
	if err != nil {
		return err
	}
	x.app = app
	x.by, err = x.by.ActingFor(app.Tenant)
	return err
}

// once returns the context for the one change that a POST is for. As in Svix, a repeat is a request with the same
// key to the same URL, whatever its body, and it waits for the first.
func (x *exchange) once() context.Context {
	key := frontend.IdempotencyKey(x.r.Header)
	if key == "" || x.r.Method != http.MethodPost {
		return x.ctx
	}
	x.idempotency = service.Idempotency{Key: model.DeriveID("", key, x.r.URL.RequestURI()), Waits: true}
	return service.WithIdempotency(x.ctx, &x.idempotency)
}

// verbatim lets a payload be whatever JSON it is. The service judges it.
var verbatim = json.JoinOptions(
	jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true),
	json.FormatNilSliceAsNull(true), json.FormatNilMapAsNull(true), json.Deterministic(true),
)

// answer returns the error of the call that made body, or else writes the answer.
func answer[T any](x *exchange, status int, body T, err error) error {
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.begin(status)
	_ = json.MarshalWrite(x.w, body, verbatim) // fails only if the caller has gone
	return nil
}

// noContent is answer for a call with no result.
func (x *exchange) noContent(err error) error {
	if err == nil {
		x.begin(http.StatusNoContent)
	}
	return err
}

func (x *exchange) begin(status int) {
	if x.idempotency.Replayed {
		x.w.Header().Set(frontend.ReplayedHeader, "true")
	}
	x.status = status
	x.w.WriteHeader(status)
}

// createdOrOK is the status of a PUT.
func createdOrOK(created bool) int {
	if created {
		return http.StatusCreated
	}
	return http.StatusOK
}
