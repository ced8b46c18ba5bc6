package api

// This file turns a method of the service into a huma handler. There is one function for each shape of method.

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
)

// route ties a method and a path to an operation of the service.
type route struct {
	pattern string // as http.ServeMux takes it
	op      service.Operation
	summary string
	handler
}

// handler is a route's work, and what that adds to the OpenAPI document.
type handler struct {
	spec    huma.Operation
	install func(*Server, huma.Operation)
}

func (s *Server) register(r route) {
	s.routes[r.pattern] = r
	spec := r.spec
	spec.Method, spec.Path, _ = strings.Cut(r.pattern, " ")
	spec.OperationID = cmp.Or(spec.OperationID, r.op.Name)
	spec.Summary, spec.MaxBodyBytes = r.summary, r.maxBodyBytes()
	if r.op.Permission != auth.Public {
		spec.Security = []map[string][]string{{"key": {string(r.op.Permission)}}}
		spec.Description = "For operator keys with the role " + r.op.RoleNames() + ". "
	}
	if r.op.StoresResult() {
		spec.Description += "For 24 hours, a repeat with the same Idempotency-Key gets the first answer, if that was a 2xx."
	}
	r.install(s, spec)
}

func (h handler) maxBodyBytes() int64 { return cmp.Or(h.spec.MaxBodyBytes, service.MaxRequestBytes) }

func (h handler) maxBody(bytes int) handler {
	h.spec.MaxBodyBytes = int64(bytes)
	return h
}

func (h handler) status(status int) handler {
	h.spec.DefaultStatus = status
	return h
}

// alsoStatus documents a second status of success, which has the same body.
func (h handler) alsoStatus(status int, description string) handler {
	return h.thenDescribe(func(_ *huma.OpenAPI, op *huma.Operation) {
		usual := op.Responses[strconv.Itoa(op.DefaultStatus)]
		op.Responses[strconv.Itoa(status)] = &huma.Response{Description: description, Content: usual.Content}
	})
}

// describedAs documents the body of a route that takes the bytes as they come.
func describedAs[Doc any](h handler) handler {
	return h.thenDescribe(func(doc *huma.OpenAPI, op *huma.Operation) { op.RequestBody.Content = jsonContent[Doc](doc) })
}

// thenDescribe changes what huma has put in the document for a POST.
func (h handler) thenDescribe(change func(*huma.OpenAPI, *huma.Operation)) handler {
	install := h.install
	h.install = func(s *Server, spec huma.Operation) {
		install(s, spec)
		change(s.huma.OpenAPI(), s.huma.OpenAPI().Paths[spec.Path].Post)
	}
	return h
}

// header documents a request header. Server.serve reads the headers, for all routes alike.
func (h handler) header(name, doc string) handler {
	schema := &huma.Schema{Type: huma.TypeString, Description: doc}
	h.spec.Parameters = append(h.spec.Parameters, &huma.Param{Name: name, In: "header", Description: doc, Schema: schema})
	return h
}

// tenant documents what the tenant header does on a route.
func (h handler) tenant(doc string) handler { return h.header(service.TenantField, doc) }

// owned documents the tenant header on the route of an object that belongs to a tenant.
func (h handler) owned() handler { return h.tenant("If given, other tenants' objects are not found.") }

// handle takes a function from huma's input struct to huma's output struct.
func handle[In, Out any](do func(context.Context, auth.Caller, *In) (*Out, error)) handler {
	return handler{install: func(s *Server, spec huma.Operation) {
		spec.Metadata = map[string]any{inputKey: reflect.TypeFor[In]()}
		huma.Register(s.huma, spec, func(ctx context.Context, in *In) (*Out, error) {
			out, err := do(ctx, exchangeOf(ctx).caller, in)
			if err != nil {
				return nil, s.problemOf(err)
			}
			return out, nil
		})
	}}
}

// The inputs that many routes share. A body that is a pointer may be left out.
type (
	idPath struct {
		ID string `path:"id"`
	}
	idAndBody[Body any] struct {
		ID   string `path:"id"`
		Body Body
	}
	justBody[Body any] struct{ Body Body }
	noOptions          struct{}
)

// reply is an answer whose body is JSON.
type reply[T any] struct{ Body T }

func replyWith[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

func plainPost[Out any](method func(context.Context, auth.Caller) (Out, error)) handler {
	return handle(func(ctx context.Context, by auth.Caller, _ *justBody[*noOptions]) (*reply[Out], error) {
		return replyWith(method(ctx, by))
	})
}

func plainGet[Out any](method func(context.Context, auth.Caller) (Out, error)) handler {
	return handle(func(ctx context.Context, by auth.Caller, _ *struct{}) (*reply[Out], error) {
		return replyWith(method(ctx, by))
	})
}

// withInput is for a method whose input is a struct that huma can fill, by the tags of its parameters.
func withInput[Query, Out any](method func(context.Context, auth.Caller, Query) (Out, error)) handler {
	return handle(func(ctx context.Context, by auth.Caller, q *Query) (*reply[Out], error) {
		return replyWith(method(ctx, by, *q))
	})
}

func withBody[Body, Out any](method func(context.Context, auth.Caller, Body) (Out, error)) handler {
	return handle(func(ctx context.Context, by auth.Caller, in *justBody[Body]) (*reply[Out], error) {
		return replyWith(method(ctx, by, in.Body))
	})
}

func withID[Out any](method func(context.Context, auth.Caller, string) (Out, error)) handler {
	return handle(func(ctx context.Context, by auth.Caller, in *idPath) (*reply[Out], error) {
		return replyWith(method(ctx, by, in.ID))
	})
}

func withIDAndBody[Body, Out any](method func(context.Context, auth.Caller, string, Body) (Out, error)) handler {
	return handle(func(ctx context.Context, by auth.Caller, in *idAndBody[Body]) (*reply[Out], error) {
		return replyWith(method(ctx, by, in.ID, in.Body))
	})
}

// withIDAndOptions is withIDAndBody for a body that may be left out.
func withIDAndOptions[Body, Out any](method func(context.Context, auth.Caller, string, Body) (Out, error)) handler {
	return withIDAndBody(func(ctx context.Context, by auth.Caller, id string, body *Body) (Out, error) {
		return method(ctx, by, id, *cmp.Or(body, new(Body)))
	})
}

// action is withID for a POST, whose body may be an empty object.
func action[Out any](method func(context.Context, auth.Caller, string) (Out, error)) handler {
	return withIDAndBody(func(ctx context.Context, by auth.Caller, id string, _ *noOptions) (Out, error) {
		return method(ctx, by, id)
	})
}

func deletion(method func(context.Context, auth.Caller, string) error) handler {
	return handle(func(ctx context.Context, by auth.Caller, in *idPath) (*struct{}, error) {
		return nil, method(ctx, by, in.ID)
	}).status(http.StatusNoContent)
}
