package egress

// The messages of the client credentials grant, as tenants' token servers really write and read them. x/oauth2 goes
// by a response's content type, wants whole seconds, and cannot send a secret that is not percent-encoded.

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

// authStyle is a way to send the client's id and secret.
type authStyle int32

const (
	basicEncoded authStyle = iota // percent-encoded first, as RFC 6749 says
	inForm
	basicAsTyped // as curl -u sends them, and many servers expect
)

// stylesFor returns the styles that differ for some credentials, starting with one.
func stylesFor(auth *model.Auth, first authStyle) []authStyle {
	others := []authStyle{basicEncoded, inForm}
	if both := auth.ClientID + auth.ClientSecret; url.QueryEscape(both) != both {
		others = append(others, basicAsTyped)
	}
	return append([]authStyle{first}, slices.DeleteFunc(others, func(s authStyle) bool { return s == first })...)
}

func grantRequest(tokenURL string, auth *model.Auth, style authStyle) (*http.Request, error) {
	form, err := url.ParseQuery(auth.Params)
	if err != nil {
		return nil, err
	}
	add := func(name, value string) {
		if value != "" && !form.Has(name) {
			form.Set(name, value)
		}
	}
	add("grant_type", "client_credentials")
	add("scope", auth.Scope)
	add("audience", auth.Audience)
	if style == inForm {
		add("client_id", auth.ClientID)
		add("client_secret", auth.ClientSecret)
	}
	req, err := http.NewRequest(http.MethodPost, tokenURL, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Accept", "application/json")
	req.Close = true
	switch style {
	case basicEncoded:
		req.SetBasicAuth(url.QueryEscape(auth.ClientID), url.QueryEscape(auth.ClientSecret))
	case basicAsTyped:
		req.SetBasicAuth(auth.ClientID, auth.ClientSecret)
	}
	return req, nil
}

// grant is an access token, and its life. The seconds are zero if the server states none.
type grant struct {
	token   string
	seconds float64
}

// grantRefusal is an answer that holds no token.
type grantRefusal struct {
	status int
	code   string
}

// errorCodePattern admits the codes of RFC 6749 and their like, but no prose that might repeat a secret.
var errorCodePattern = regexp.MustCompile(`^(?:invalid|unauthorized|unsupported|access)_[a-z_]{1,24}$`)

func (r *grantRefusal) Error() string {
	status := strconv.Itoa(r.status)
	switch {
	case errorCodePattern.MatchString(r.code):
		status += " (" + r.code + ")"
	case r.status/100 == 2 && r.code == "":
		return "its server's answer holds no access_token: check token_url"
	}
	return fmt.Sprintf("its server answered %s: check token_url, client_id, client_secret, scope and params", status)
}

// parseGrant reads JSON or a form, whatever the content type says. The error is a *grantRefusal.
func parseGrant(status int, body []byte) (grant, error) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	field := func(name string) string {
		if v := gjson.GetBytes(body, name); v.Type == gjson.String || v.Type == gjson.Number {
			return v.String()
		}
		return ""
	}
	if !bytes.HasPrefix(body, []byte("{")) {
		form, _ := url.ParseQuery(string(body)) // it keeps the pairs that it can read
		field = form.Get
	}
	got := grant{token: strings.TrimSpace(cmp.Or(field("access_token"), field("accessToken")))}
	if status/100 != 2 || got.token == "" {
		return grant{}, &grantRefusal{status, field("error")}
	}
	if seconds, err := strconv.ParseFloat(cmp.Or(field("expires_in"), field("expiresIn")), 64); err == nil && seconds > 0 {
		got.seconds = seconds
	}
	return got, nil
}
