package rpc

import (
	"context"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"google.golang.org/protobuf/proto"

	api "hooklane/controlplane/service"
	"hooklane/internal/event"
)

const (
	service = "hooklane.v1.WebhookService"

	// These bound what is read. The API has the exact limits.
	maxManagementBytes = 128 << 10
	maxEventsBytes     = event.MaxBatchBytes
	maxReflectionBytes = 1 << 10
)

// Server serves the service, and reflection.
type Server struct {
	api     *api.Server
	routes  map[string]http.Handler // by path
	options connect.HandlerOption

	draining context.Context
	drain    context.CancelFunc
}

// New returns a Server that calls an API.
func New(api *api.Server) *Server {
	s := &Server{api: api, routes: map[string]http.Handler{}}
	s.draining, s.drain = context.WithCancel(context.Background())
	// As in the API, nothing is decompressed: what is counted is what is held.
	s.options = connect.WithHandlerOptions(connect.WithCompression("gzip", nil, nil), withCodecs())

	unary(s, "CreateWebhook", maxManagementBytes, caller.createWebhook)
	unary(s, "GetWebhook", maxManagementBytes, caller.getWebhook)
	unary(s, "UpdateWebhook", maxManagementBytes, caller.updateWebhook)
	unary(s, "DeleteWebhook", maxManagementBytes, caller.deleteWebhook)
	unary(s, "ListWebhooks", maxManagementBytes, caller.listWebhooks)
	unary(s, "GetWebhookDelivery", maxManagementBytes, caller.getDelivery)
	unary(s, "RetryWebhookDelivery", maxManagementBytes, caller.retryDelivery)
	unary(s, "DeliverWebhookEvent", maxEventsBytes, caller.deliverEvent)
	s.route("PublishEvents", maxEventsBytes, connect.NewBidiStreamHandler(path("PublishEvents"), s.publishEvents, s.options, connect.WithRequestGate(admit)))

	reflector, small := grpcreflect.NewStaticReflector(service), connect.WithReadMaxBytes(maxReflectionBytes)
	s.routeReflection(grpcreflect.NewHandlerV1(reflector, small))
	s.routeReflection(grpcreflect.NewHandlerV1Alpha(reflector, small))
	return s
}

// Before returns a handler that serves the calls, and leaves every other request to next.
func (s *Server) Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch route := s.routes[r.URL.Path]; {
		case route != nil:
			route.ServeHTTP(w, r)
		case strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"):
			_ = connect.NewErrorWriter().Write(w, r, refuse(connect.CodeUnimplemented, "not_found", "", "no such method; reflection lists them"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// Drain ends every stream, now and later, once it has answered the batch in hand.
// Without it, open streams would keep an http.Server from shutting down.
func (s *Server) Drain() { s.drain() }

// closeOnDrain lets Drain wake a stream that waits for a message.
func (s *Server) closeOnDrain(body io.Closer) (stop func() bool) {
	return context.AfterFunc(s.draining, func() { _ = body.Close() })
}

func path(method string) string { return "/" + service + "/" + method }

func (s *Server) route(method string, maxBytes int, handler http.Handler) {
	s.routes[path(method)] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		in := newInbox(s.api, w, r, maxBytes)
		defer in.release()
		r = r.WithContext(context.WithValue(r.Context(), inboxKey{}, in))
		r.Body = in
		handler.ServeHTTP(w, r)
	})
}

// message is a pointer to a generated struct.
type message[T any] interface {
	*T
	proto.Message
}

func unary[In, Out any, M message[In]](s *Server, method string, maxBytes int, handle func(caller, context.Context, M) (*Out, error)) {
	s.route(method, maxBytes, connect.NewUnaryHandler(path(method), func(ctx context.Context, req *connect.Request[In]) (*connect.Response[Out], error) {
		if err := checkKnown(M(req.Msg)); err != nil {
			return nil, err
		}
		response := new(connect.Response[Out])
		var err error
		response.Msg, err = handle(newCaller(s.api, req.Header(), response.Header()), ctx, req.Msg)
		return response, err
	}, s.options, connect.WithRequestGate(admit)))
}

// routeReflection takes no credentials, as /openapi.json takes none. The server's timeouts bound it.
func (s *Server) routeReflection(prefix string, handler http.Handler) {
	s.routes[prefix+"ServerReflectionInfo"] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer s.closeOnDrain(r.Body)()
		handler.ServeHTTP(w, r)
	})
}
