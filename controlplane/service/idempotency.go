package service

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

// serveOnce gives a call that has succeeded its first answer again. One that has
// failed may be made anew with the same key.
func (s *Server) serveOnce(w http.ResponseWriter, r *http.Request) {
	_, pattern := s.mux.Handler(r)
	body, err := io.ReadAll(io.LimitReader(r.Body, s.bodyLimit(s.rules[pattern].action)+1)) // the route refuses more
	if err != nil {
		s.writeProblem(w, refuse(http.StatusBadRequest, "body_incomplete", "the body was cut short"))
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	key, tenant := r.Header.Get(idempotencyHeader), r.Header.Get(tenantHeader)
	call := store.Call{
		ID: model.DeriveID("", strconv.FormatBool(callerOf(r.Context()).admin), tenant, key), Tenant: tenant,
		Request: model.DeriveID("", key, r.Method, r.URL.RequestURI(), string(body)), // the key salts any secret in the body
	}
	switch answer, err := s.cfg.Store.Idempotency.Begin(r.Context(), call); {
	case errors.Is(err, store.ErrCallDiffers):
		s.writeProblem(w, refuse(http.StatusConflict, "idempotency_key_reused", err.Error()).at(idempotencyHeader))
	case errors.Is(err, store.ErrCallRunning):
		s.writeProblem(w, refuse(http.StatusConflict, "idempotency_key_in_use", err.Error()).at(idempotencyHeader))
	case err != nil:
		s.writeProblem(w, err)
	case answer != nil:
		w.Header().Set("Idempotent-Replayed", "true")
		w.Header().Set("Content-Type", jsonType)
		writeAnswer(w, answer)
	default:
		writeAnswer(w, s.makeCall(w, r, call))
	}
}

// makeCall sees the call through even if the caller hangs up, since it will ask again.
func (s *Server) makeCall(w http.ResponseWriter, r *http.Request, call store.Call) *store.Response {
	ctx := context.WithoutCancel(r.Context())
	held := &heldAnswer{ResponseWriter: w, Response: store.Response{Status: http.StatusOK}}
	s.mux.ServeHTTP(held, r.WithContext(store.WithCall(ctx, call)))
	kept := &held.Response
	if held.Status >= http.StatusMultipleChoices {
		kept = nil
	}
	if err := s.cfg.Store.Idempotency.End(ctx, call, kept); err != nil {
		s.cfg.Logger.Warn("cannot store the answer to a call with an idempotency key", "error", err)
	}
	return &held.Response
}

// heldAnswer keeps a response back until it is stored.
type heldAnswer struct {
	http.ResponseWriter
	store.Response
}

func (h *heldAnswer) WriteHeader(status int) { h.Status = status }

func (h *heldAnswer) Write(p []byte) (int, error) {
	h.Body = append(h.Body, p...)
	return len(p), nil
}

// Unwrap lets a route set its deadlines.
func (h *heldAnswer) Unwrap() http.ResponseWriter { return h.ResponseWriter }

func writeAnswer(w http.ResponseWriter, a *store.Response) {
	w.WriteHeader(a.Status)
	_, _ = w.Write(a.Body) // fails only if the caller has gone
}

// endpointIDOfKey returns the id of the endpoint that a create with an idempotency key makes. The
// next holder of a deleted tenant's id gets other ones, since a deleted endpoint's id stays taken.
func (s *Server) endpointIDOfKey(ctx context.Context, tenant, key string) (string, error) {
	erasures, err := s.cfg.Registry.TenantErasures(ctx, []string{tenant})
	parts := []string{tenant, key}
	if deleted := erasures[tenant].Time(); deleted != 0 {
		parts = append(parts, strconv.FormatInt(int64(deleted), 10))
	}
	return model.DeriveID(model.EndpointPrefix, parts...), err
}
