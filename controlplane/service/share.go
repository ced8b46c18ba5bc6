package service

import (
	"context"
	"net/http"
)

// Share is one call's part of the memory for messages of another protocol, which are read
// before they become requests. That is as large as the memory for bodies, and apart from it.
type Share struct {
	server *Server
	ctx    context.Context
	held   *holding
	close  func()
}

// Admit checks a request's credentials, so that no stranger's message is read, and no event
// of one who may not publish. If it returns nil, it has written the refusal to w. Otherwise, release the Share.
func (s *Server) Admit(w http.ResponseWriter, r *http.Request, publishes bool) *Share {
	c, err := s.authenticate(r)
	if err == nil && publishes {
		err = c.require(scopePublish)
	}
	share := &Share{server: s}
	if err == nil {
		share.ctx, share.close, err = s.shares.openCall(r.Context(), c.actingFor(r.Header))
	}
	if err != nil {
		s.refuseEarly(r.Context(), w, err)
		return nil
	}
	share.held = s.messages.newHolding(share.ctx, exchangeOf(share.ctx).stopReading)
	return share
}

// Context returns ctx as that of a call which is already counted.
func (s *Share) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, openCallKey{}, true)
}

// Grow counts the bytes of a message that have arrived, and waits for room if it must.
// If it returns false, it has written the refusal to w.
func (s *Share) Grow(w http.ResponseWriter, messageBytes int64) bool {
	if err := s.held.growTo(s.ctx, messageBytes); err != nil {
		s.server.refuseEarly(s.ctx, w, err)
		return false
	}
	return true
}

// Complete says that all of the message has arrived.
func (s *Share) Complete() { s.held.complete() }

// Empty gives back the bytes of a message that is done with.
func (s *Share) Empty() { s.held.release() }

// Release gives back all.
func (s *Share) Release() {
	s.held.release()
	s.close()
}

func (s *Server) refuseEarly(ctx context.Context, w http.ResponseWriter, err error) {
	p := s.explain(err)
	s.writeProblem(w, p)
	s.answers.count(ctx, p.status)
}
