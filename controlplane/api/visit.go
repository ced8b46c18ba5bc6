package api

// The portal still calls the API with requests of its own. This file goes when it calls the service.

import (
	"context"
	"errors"
	"net/http"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
)

type visitKey struct{}

type visitErrorKey struct{}

func callerOfSession(v auth.Session) auth.Caller {
	if v.Tenant == "" {
		return auth.AdminCaller()
	}
	return v.Caller()
}

// OpenVisit admits a page, until done. ok is false if the tenant is at its share of the open calls.
func (s *Server) OpenVisit(ctx context.Context, v auth.Session) (_ context.Context, done func(), ok bool) {
	admitted, done, err := s.shared.Admit(ctx, callerOfSession(v), service.OpAny)
	if e, refused := errors.AsType[*service.Error](err); refused {
		return context.WithValue(ctx, visitErrorKey{}, err), func() {}, e.Limit != service.LimitOpenCalls
	}
	return admitted, done, true
}

// Visit returns a context whose requests act for a session, and need no credentials.
func (s *Server) Visit(ctx context.Context, v auth.Session) context.Context {
	return context.WithValue(ctx, visitKey{}, callerOfSession(v))
}

func (s *Server) identify(r *http.Request) (auth.Caller, error) {
	if caller, ok := r.Context().Value(visitKey{}).(auth.Caller); ok {
		err, _ := r.Context().Value(visitErrorKey{}).(error)
		return caller, err
	}
	return s.shared.Identify(r.Context(), r.Header)
}
