package service

import (
	"context"

	"hooklane/controlplane/history"
	"hooklane/internal/event"
)

// loadContents is t.Contents for an answer. It first waits for room for the most that it could load, and
// keeps what it has loaded counted until the answer is sent, since a caller that does not read keeps it in memory.
func (s *Server) loadContents(ctx context.Context, t history.Tenant, events []history.Event, maxBytes int) ([]event.Content, error) {
	x := exchangeOf(ctx)
	if x == nil {
		return t.Contents(ctx, events, maxBytes)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.answer == nil {
		x.answer = s.answerMemory.newHolding(ctx, x.stopWriting)
	}
	held := x.answer.held()
	defer func() { x.answer.shrinkTo(held) }()

	most := min(len(events)*s.cfg.MaxEventBytes, maxBytes+s.cfg.MaxEventBytes)
	if err := x.answer.growTo(ctx, held+int64(most)); err != nil {
		return nil, err
	}
	contents, err := t.Contents(ctx, events, maxBytes)
	for i := range contents {
		held += int64(len(contents[i].Envelope) + len(contents[i].Payload))
	}
	return contents, err
}
