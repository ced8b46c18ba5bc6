package portal

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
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
	asUsed     purpose = "sign_ins" // the list of the sign-ins that a browser has used
)

// Tokens makes and reads links and sessions. Changing the admin key voids them all.
type Tokens struct {
	sealer *seal.Sealer
	salt   string
	origin string
}

// NewTokens takes the portal's public origin, from ParseOrigin. If that is empty, a link leads to where it was asked for.
func NewTokens(sealer *seal.Sealer, adminKey, origin string) *Tokens {
	return &Tokens{sealer: sealer, salt: fmt.Sprintf("portal/%x/", sha256.Sum256([]byte(adminKey))), origin: origin}
}

// claims is what a link or a session cookie holds. The names of its fields are a stored format.
type claims struct {
	auth.Session
	Until model.Millis
	From  signIn `json:",omitzero"`
}

// Link is a service.LinkMaker.
func (p *Tokens) Link(origin string, v auth.Session, until time.Time) string {
	token := sealFor(p, asLink, claims{Session: v, Until: model.MillisOf(until)})
	return cmp.Or(p.origin, origin) + Prefix + "/enter?token=" + token
}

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
	return base64.RawURLEncoding.EncodeToString(p.sealer.Seal(p.salt+string(as), plain))
}

// unseal returns zero values for a token that this portal did not seal. The id is the same for every spelling of a token.
func unseal[T claims | []signIn](p *Tokens, as purpose, token string) (value T, id string) {
	var none T
	sealed, err := base64.RawURLEncoding.DecodeString(strings.TrimSpace(token))
	if err != nil || len(sealed) == 0 {
		return none, ""
	}
	plain, err := p.sealer.Open(p.salt+string(as), sealed)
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
