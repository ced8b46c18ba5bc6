package portal

import (
	"cmp"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"hooklane/controlplane/auth"
	"hooklane/internal/model"
	"hooklane/internal/seal"
)

// A purpose keeps one kind of token from serving as another.
type purpose string

const (
	asLink     purpose = "link"
	asSession  purpose = "session"
	asOperator purpose = "operator"
	asTenants  purpose = "tenants"  // no token: the tenants that a browser has sessions of, in plain text
	asUsed     purpose = "sign_ins" // the list of the sign-ins that a browser has used
)

// owner is the name that a token is sealed under.
func (as purpose) owner() string { return "portal/" + string(as) }

// Tokens makes and reads links and sessions.
type Tokens struct {
	sealer *seal.Sealer
	origin string
}

// NewTokens takes the portal's public origin, from ParseOrigin. If that is empty, a link leads to where it was asked for.
func NewTokens(sealer *seal.Sealer, origin string) *Tokens {
	return &Tokens{sealer: sealer, origin: origin}
}

// claims is what a link or a session cookie holds. The names of its fields are a stored format.
type claims struct {
	auth.Session
	Key   string `json:",omitempty"` // in place of a Session: the id of the key that an operator signed in with
	Until model.Millis
	From  signIn `json:",omitzero"`
}

// Link is a service.LinkMaker.
func (p *Tokens) Link(origin string, v auth.Session, until time.Time) string {
	token := sealFor(p, asLink, claims{Session: v, Until: model.MillisOf(until)})
	return cmp.Or(p.origin, origin) + Prefix + "/enter" + tokenParameter + token
}

const tokenParameter = "?token="

// check returns the claims of a token that has not expired. It may have been signed out of.
func (p *Tokens) check(as purpose, token string) (found claims, ok bool) {
	found, id := unseal[claims](p, as, token)
	if time.Now().After(found.Until.Time()) {
		return claims{}, false
	}
	found.From = cmp.Or(found.From, signIn{ID: id, Expires: found.Until}) // a link is a sign-in of its own
	return found, true
}

func sealFor[T claims | []signIn](p *Tokens, as purpose, value T) (token string) {
	plain, _ := json.Marshal(value) // of strings and numbers
	return base64.RawURLEncoding.EncodeToString(p.sealer.Seal(as.owner(), plain))
}

// unseal returns zero values for a token that this portal did not seal. The id is the same for every spelling of a token.
func unseal[T claims | []signIn](p *Tokens, as purpose, token string) (value T, id string) {
	var none T
	sealed, err := base64.RawURLEncoding.DecodeString(strings.TrimSpace(token))
	if err != nil || len(sealed) == 0 {
		return none, ""
	}
	plain, err := p.sealer.Open(as.owner(), sealed)
	if err != nil || json.Unmarshal(plain, &value) != nil {
		return none, ""
	}
	return value, model.DeriveID("", string(sealed))
}

var originPattern = regexp.MustCompile(`^https?://((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:\d{1,5})?$`)

// ParseOrigin returns an origin as browsers spell it. Its host may start with "*.".
func ParseOrigin(text string) (string, error) {
	origin := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "/")
	if !originPattern.MatchString(origin) {
		return "", errors.New("must be a scheme and a host with no path, such as https://app.example")
	}
	if strings.HasPrefix(origin, "https:") {
		return strings.TrimSuffix(origin, ":443"), nil
	}
	return strings.TrimSuffix(origin, ":80"), nil
}
