package model

import (
	"net/url"
	"strings"
)

// AuthType is how an endpoint's Authorization header is made.
type AuthType string

// The types of auth. The values are stored. With none, there may still be a client certificate.
const (
	AuthBasic  AuthType = "basic"
	AuthOAuth2 AuthType = "oauth2" // the client credentials grant
)

// Auth is how Hooklane proves itself to a receiver, beyond the signature.
type Auth struct {
	Type AuthType `json:"type,omitempty"`

	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`

	TokenURL     string `json:"token_url,omitempty"`
	ClientID     string `json:"client_id,omitempty"`
	ClientSecret string `json:"client_secret,omitempty"`
	Scope        string `json:"scope,omitempty"`
	Audience     string `json:"audience,omitempty"`
	Params       string `json:"params,omitempty"` // further parameters of the token request, encoded as a form

	Certificate string `json:"client_certificate,omitempty"` // a chain, in PEM
	Key         string `json:"client_key,omitempty"`
}

// CutLogin moves the user name and the password out of a URL. The Auth is zero if the URL has none.
func CutLogin(text string) (string, Auth) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.User == nil {
		return text, Auth{}
	}
	login := Auth{Type: AuthBasic, Username: u.User.Username()}
	login.Password, _ = u.User.Password()
	u.User = nil
	return u.String(), login
}
