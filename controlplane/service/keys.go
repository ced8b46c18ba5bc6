package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"hooklane/controlplane/store"
)

type apiKey struct {
	ID        string    `json:"id"`
	Tenant    string    `json:"tenant"`
	Name      string    `json:"name"`
	Scopes    []string  `json:"scopes" nullable:"false"`
	CreatedAt time.Time `json:"created_at"`
	Key       string    `json:"key,omitempty" doc:"Shown only by the call that makes it."`
}

func showKey(k *store.APIKey) apiKey {
	return apiKey{ID: k.ID, Tenant: k.Tenant, Name: k.Name, Scopes: k.Scopes, CreatedAt: k.Created.Time()}
}

type keyOptions struct {
	Name   Optional[string] `json:"name,omitzero" maxLength:"255"`
	Scopes []string         `json:"scopes" minItems:"1" maxItems:"16" nullable:"false" doc:"Of webhook:read, webhook:write, webhook:retry and event:write."`
}

func (s *Server) createKey(ctx context.Context, in *objectCall[keyOptions]) (_ *reply[apiKey], err error) {
	var k store.APIKey
	if k.Tenant, err = tenantInPath(in.Tenant, in.ID); err != nil {
		return nil, err
	}
	if err := applyText("name", in.Body.Name, &k.Name); err != nil {
		return nil, err
	}
	for i, text := range in.Body.Scopes {
		scope, err := choice(fmt.Sprintf("scopes[%d]", i), text+" ", tenantScopes()...) // the space makes an empty one wrong
		if err != nil {
			return nil, err
		}
		if !slices.Contains(k.Scopes, scope) {
			k.Scopes = append(k.Scopes, scope)
		}
	}
	token, err := s.cfg.Store.APIKeys.Create(ctx, &k)
	shown := showKey(&k)
	shown.Key = token
	return &reply[apiKey]{shown}, err
}

func (s *Server) listKeys(ctx context.Context, in *objectRequest) (*reply[Page[apiKey]], error) {
	tenant, err := tenantInPath(in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	keys, err := s.cfg.Store.APIKeys.List(ctx, tenant)
	return &reply[Page[apiKey]]{Page[apiKey]{Data: showAll(keys, showKey)}}, err
}

type keyRequest struct {
	Tenant string `header:"Hooklane-Tenant"`
	ID     string `path:"id"`
	KeyID  string `path:"key_id"`
}

func (s *Server) revokeKey(ctx context.Context, in *keyRequest) (*struct{}, error) {
	tenant, err := tenantInPath(in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	return nil, s.cfg.Store.APIKeys.Revoke(ctx, tenant, in.KeyID)
}
