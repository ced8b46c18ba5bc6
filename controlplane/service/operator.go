package service

import "context"

// These calls concern the whole service, whatever tenant a header names.

type sending struct {
	Paused bool `json:"paused"`
}

type plainCall struct{ Body *noOptions }

func (s *Server) getSending(ctx context.Context, _ *struct{}) (*reply[sending], error) {
	paused, err := s.cfg.Registry.SendingPaused(ctx)
	return &reply[sending]{sending{paused}}, err
}

func (s *Server) setSending(paused bool) func(context.Context, *plainCall) (*reply[sending], error) {
	return func(ctx context.Context, _ *plainCall) (*reply[sending], error) {
		return &reply[sending]{sending{paused}}, s.cfg.Registry.PauseSending(ctx, paused)
	}
}

type masterKey struct {
	Fingerprint string `json:"fingerprint" doc:"Of the key that now seals everything."`
}

func (s *Server) rotateMasterKey(ctx context.Context, _ *plainCall) (*reply[masterKey], error) {
	fingerprint, err := s.cfg.Registry.RotateMasterKey(ctx)
	return &reply[masterKey]{masterKey{fingerprint}}, err
}
