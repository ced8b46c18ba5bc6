package api

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
)

const (
	specPath = "/openapi.json"
	jsonType = "application/json"
)

// Server is the REST API's http.Handler.
type Server struct {
	shared *frontend.Shared
	mux    *http.ServeMux
	huma   huma.API
	routes map[string]route // by the pattern of the mux
}

// New returns a Server. version is the release that its OpenAPI document names.
func New(shared *frontend.Shared, version string) (*Server, error) {
	s := &Server{shared: shared, mux: http.NewServeMux(), routes: map[string]route{}}
	s.huma = s.newHuma(cmp.Or(version, "dev"))
	for _, group := range s.allRoutes() {
		doc := s.huma.OpenAPI()
		doc.Tags = append(doc.Tags, &huma.Tag{Name: group.tag, Description: group.description})
		for _, r := range group.routes {
			r.spec.Tags = []string{group.tag}
			s.register(r)
		}
	}
	s.mux.HandleFunc("/", s.serveUnrouted)
	return s, s.serveSpec()
}

// exchange is one request's caller, and the writer of its answer, which notes the status.
type exchange struct {
	http.ResponseWriter
	caller      auth.Caller
	idempotency service.Idempotency
	status      int // zero until the answer has begun
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

func (x *exchange) WriteHeader(status int) {
	if x.status >= http.StatusOK { // huma reports a failed write as if it could still answer
		return
	}
	if x.idempotency.Replayed {
		x.Header().Set(frontend.ReplayedHeader, "true")
	}
	x.status = status
	x.ResponseWriter.WriteHeader(status)
}

// Unwrap lets a route set its deadlines.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{ResponseWriter: w}
	if err := s.serve(x, r); err != nil {
		s.writeError(x, err)
	}
	s.shared.CountRequest(r.Context(), max(x.status, http.StatusOK))
}

// serve has the service admit a request before its body is read, and then hands the request to its route.
func (s *Server) serve(x *exchange, r *http.Request) (err error) {
	ctx := context.WithValue(r.Context(), exchangeKey{}, x)
	_, pattern := s.mux.Handler(r)
	route, found := s.routes[pattern]
	if !found { // the mux has only a 404, a 405 or a redirect
		route.op = service.OpAny
	}
	if r.URL.Path == specPath || route.op.Permission == auth.Public {
		s.mux.ServeHTTP(x, r.WithContext(ctx))
		return nil
	}
	x.caller, err = s.shared.Identify(ctx, r.Header)
	x.idempotency.Key = frontend.IdempotencyKey(r.Header)
	if err := cmp.Or(err, service.CheckIdempotencyKey(x.idempotency.Key), checkEncoding(x, r.Header)); err != nil {
		return err
	}
	ctx, done, err := s.shared.Admit(ctx, x.caller, route.op)
	if err != nil {
		return err
	}
	defer done()
	x.Header().Set("Cache-Control", "no-store")
	compressed, storesResult := decompress(r), x.idempotency.Key != "" && route.op.StoresResult()
	var body []byte
	// huma would answer 500 to a body that does not decompress. Publishing reads its own.
	if storesResult || compressed && route.op.Permission != auth.Publish {
		if body, err = io.ReadAll(io.LimitReader(r.Body, route.maxBodyBytes()+1)); err != nil { // huma refuses a longer body
			return bodyFault(err)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	if storesResult {
		x.idempotency.Request = []string{r.Method, r.URL.RequestURI(), string(body)}
		x.idempotency.Status = route.spec.DefaultStatus
		ctx = service.WithIdempotency(ctx, &x.idempotency)
	}
	s.mux.ServeHTTP(x, r.WithContext(ctx))
	return nil
}

// serveUnrouted tells an unknown path from a wrong method.
func (s *Server) serveUnrouted(w http.ResponseWriter, r *http.Request) {
	var methods []string
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			methods = append(methods, method)
		}
	}
	if allowed := strings.Join(methods, ", "); allowed != "" {
		w.Header().Set("Allow", allowed)
		s.writeError(w, newProblem(http.StatusMethodNotAllowed, "method_not_allowed", "this route takes "+allowed))
		return
	}
	message := "no such route; " + specPath + " lists them"
	if strings.HasSuffix(r.URL.Path, "/") {
		message += ", and none ends in a slash"
	}
	s.writeError(w, newProblem(http.StatusNotFound, service.CodeNotFound, message))
}
