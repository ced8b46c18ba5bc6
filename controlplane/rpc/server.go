package rpc

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"google.golang.org/protobuf/proto"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
	"hooklane/internal/event"
)

const (
	serviceName = "hooklane.v1.WebhookService"

	// These bound what is read. The service's own limits are checked once a message is decoded.
	maxManagementBytes = 128 << 10
	maxEventsBytes     = event.MaxBatchBytes
	maxReflectionBytes = 1 << 10
)

// Server serves the service, and reflection.
type Server struct {
	shared  *frontend.Shared
	routes  map[string]http.Handler // by path
	options connect.HandlerOption

	draining context.Context
	drain    context.CancelFunc
}

// New returns a Server.
func New(shared *frontend.Shared) *Server {
	s := &Server{shared: shared, routes: map[string]http.Handler{}}
	s.draining, s.drain = context.WithCancel(context.Background())
	// As in the REST API, nothing is decompressed: what is counted is what is held.
	s.options = connect.WithHandlerOptions(connect.WithCompression("gzip", nil, nil), withCodecs(),
		connect.WithRequestGate(admit))

	unary(s, "CreateWebhook", service.OpCreateEndpoint, (*request).createWebhook)
	unary(s, "GetWebhook", service.OpGetEndpoint, (*request).getWebhook)
	unary(s, "UpdateWebhook", service.OpUpdateEndpoint, (*request).updateWebhook)
	unary(s, "DeleteWebhook", service.OpDeleteEndpoint, (*request).deleteWebhook)
	unary(s, "ListWebhooks", service.OpListEndpoints, (*request).listWebhooks)
	unary(s, "GetWebhookDelivery", service.OpGetDelivery, (*request).getDelivery)
	unary(s, "RetryWebhookDelivery", service.OpRetryDelivery, (*request).retryDelivery)
	unary(s, "DeliverWebhookEvent", service.OpPublishEvent, (*request).deliverEvent)
	s.route("PublishEvents", service.OpPublishEvents,
		connect.NewBidiStreamHandler(path("PublishEvents"), s.publishEvents, s.options))

	reflector, small := grpcreflect.NewStaticReflector(serviceName), connect.WithReadMaxBytes(maxReflectionBytes)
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
			_ = connect.NewErrorWriter().Write(w, r,
				refuse(connect.CodeUnimplemented, service.CodeNotFound, "", "no such method; reflection lists them"))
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

func path(method string) string { return "/" + serviceName + "/" + method }

func (s *Server) route(method string, op service.Operation, handler http.Handler) {
	s.routes[path(method)] = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r := &request{Shared: s.shared, ReadCloser: req.Body, http: req, deadlines: http.NewResponseController(w), op: op}
		defer r.release()
		req = req.WithContext(context.WithValue(req.Context(), requestKey{}, r))
		req.Body = r
		handler.ServeHTTP(w, req)
	})
}

// message is a pointer to a generated struct.
type message[T any] interface {
	*T
	proto.Message
}

func unary[In, Out any, M message[In]](
	s *Server, method string, op service.Operation, handle func(*request, context.Context, M) (*Out, error),
) {
	serve := func(ctx context.Context, req *connect.Request[In]) (*connect.Response[Out], error) {
		r, in := requestOf(ctx), M(req.Msg)
		idempotency, err := r.idempotency(in)
		if err := cmp.Or(r.checkMessage(in), err); err != nil {
			return nil, r.finish(ctx, err)
		}
		callCtx, cancel := withoutDeadline(service.WithIdempotency(ctx, idempotency))
		defer cancel()
		out, err := handle(r, callCtx, in)
		response := connect.NewResponse(out)
		if idempotency.Replayed {
			response.Header().Set(frontend.ReplayedHeader, "true")
		}
		return response, r.finish(ctx, err)
	}
	s.route(method, op, connect.NewUnaryHandler(path(method), serve, s.options))
}

// checkMessage makes the checks that the REST API makes by the path and the size of a request.
func (r *request) checkMessage(in proto.Message) error {
	if named, ok := in.(interface{ GetId() string }); ok && strings.TrimSpace(named.GetId()) == "" {
		return invalid("id", "is required")
	}
	if r.op.Permission != auth.Publish && proto.Size(in) > service.MaxRequestBytes {
		return messageTooLarge(service.CodeBodyTooLarge, service.MaxRequestBytes)
	}
	return checkKnown(in)
}

func (r *request) idempotency(in proto.Message) (*service.Idempotency, error) {
	key := frontend.IdempotencyKey(r.http.Header)
	if key == "" || !r.op.StoresResult() {
		return new(service.Idempotency), nil
	}
	sent, err := proto.MarshalOptions{Deterministic: true}.Marshal(in) // a repeat must have the same bytes
	return &service.Idempotency{Key: key, Request: []string{r.http.URL.Path, string(sent)}}, err
}

// routeReflection takes no credentials, as /openapi.json takes none. The server's timeouts bound it.
func (s *Server) routeReflection(prefix string, handler http.Handler) {
	s.routes[prefix+"ServerReflectionInfo"] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer s.closeOnDrain(r.Body)()
		handler.ServeHTTP(w, r)
	})
}
