package service

import (
	"cmp"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"hooklane/internal/model"
)

// maxRSABits bounds the work that a tenant's keys add to each handshake. crypto/tls limits only the peer's.
const maxRSABits = 4096

// Auth is how Hooklane proves itself to a receiver. It is given and shown in the same shape, so that an export
// can be imported.
type Auth struct {
	Type model.AuthType `json:"type,omitempty" choices:"basic,oauth2" doc:"Leave it out to have only a client certificate."`

	Username string `json:"username,omitempty" maxLength:"1024"`
	Password string `json:"password,omitempty" maxLength:"2048"`

	TokenURL     string            `json:"token_url,omitempty"`
	ClientID     string            `json:"client_id,omitempty" maxLength:"1024"`
	ClientSecret string            `json:"client_secret,omitempty" maxLength:"2048"`
	Scope        string            `json:"scope,omitempty" maxLength:"1024" doc:"Separated by spaces."`
	Audience     string            `json:"audience,omitempty" maxLength:"1024"`
	Params       map[string]string `json:"params,omitempty" maxProperties:"20" doc:"Further form parameters of the token request, such as resource."`

	Certificate string `json:"client_certificate,omitempty" maxLength:"16384" doc:"A PEM chain, for mutual TLS."`
	Key         string `json:"client_key,omitempty" maxLength:"8192" doc:"Its PEM key, not encrypted. By default it is in client_certificate."`
}

// authOf returns an auth with its secrets, or nil if there is none.
func authOf(a model.Auth) *Auth {
	if a == (model.Auth{}) {
		return nil
	}
	shown := &Auth{
		Type: a.Type, Username: a.Username, Password: a.Password, Certificate: a.Certificate, Key: a.Key,
		TokenURL: a.TokenURL, ClientID: a.ClientID, ClientSecret: a.ClientSecret, Scope: a.Scope, Audience: a.Audience,
	}
	if form, _ := url.ParseQuery(a.Params); len(form) > 0 { // encodeParams wrote it
		shown.Params = map[string]string{}
		for name := range form {
			shown.Params[name] = form.Get(name)
		}
	}
	return shown
}

// publicParam matches the parameters that are known to be no credentials. Any other is hidden.
var publicParam = regexp.MustCompile(`(?i)^(resource|realm|tenant|organization|username)$|_(type|id)$`)

func showAuth(a model.Auth) *Auth {
	shown := authOf(a)
	if shown == nil {
		return nil
	}
	shown.Password, shown.ClientSecret, shown.Key = "", "", ""
	for name := range shown.Params {
		if !publicParam.MatchString(name) {
			shown.Params[name] = HeaderMask
		}
	}
	return shown
}

// isAsShown reports whether a change gives back just what is shown of a stored auth that has secrets.
func isAsShown(given Optional[Auth], stored model.Auth) bool {
	shown := showAuth(stored)
	return given.HasValue() && shown != nil && !reflect.DeepEqual(shown, authOf(stored)) && reflect.DeepEqual(given.Value, *shown)
}

// encodeParams keeps a stored value that is sent back hidden, if it goes on being sent to the same place.
func encodeParams(given *Auth, stored model.Auth) (string, error) {
	const maxBytes = 8 << 10
	form := url.Values{}
	kept, _ := url.ParseQuery(stored.Params)
	for written, value := range given.Params {
		switch name := strings.TrimSpace(written); {
		case name == "" || form.Has(name):
			return "", badAuth(".params", "must have a name of its own for each value")
		case name == "client_id" || name == "client_secret" || name == "scope" || name == "audience":
			return "", badAuth(".params", "must not have "+name+": give it as auth."+name)
		case value == HeaderMask && kept.Has(name) && given.TokenURL == stored.TokenURL:
			form.Set(name, kept.Get(name))
		case value == HeaderMask:
			return "", badAuth(".params", "must have each hidden value given again for another token_url")
		default:
			form.Set(name, value)
		}
	}
	encoded := form.Encode()
	if len(encoded) > maxBytes {
		return "", badAuth(".params", fmt.Sprintf("must have at most %d bytes as a form", maxBytes))
	}
	return encoded, nil
}

func badAuth(field, problem string) error { return Invalid("auth_invalid", "auth"+field, problem) }

func (p urlPolicy) applyAuth(given Optional[Auth], t *model.Target) (err error) {
	if !given.Given {
		return nil
	}
	g := &given.Value
	a := model.Auth{
		Type: g.Type, Username: g.Username, Password: g.Password, Certificate: g.Certificate, Key: g.Key,
		TokenURL: g.TokenURL, ClientID: g.ClientID, ClientSecret: g.ClientSecret, Scope: g.Scope, Audience: g.Audience,
	}
	if a.Params, err = encodeParams(g, t.Auth); err != nil {
		return err
	}
	for _, text := range []*string{&a.Username, &a.TokenURL, &a.ClientID, &a.Audience} {
		*text = strings.TrimSpace(*text)
	}
	a.Scope = strings.Join(strings.Fields(a.Scope), " ")
	basic := a.Username+a.Password != ""
	oauth := a.TokenURL+a.ClientID+a.ClientSecret+a.Scope+a.Audience+a.Params != ""
	a.Type = model.AuthType(keyword(string(a.Type)))
	switch {
	case strings.ContainsFunc(a.Username+a.Password+a.ClientID+a.ClientSecret, unicode.IsControl):
		err = badAuth("", "must not have a line break or a control character in a name, a password or a secret")
	case a.Type == model.AuthBasic && !oauth:
		err = checkBasic(a, t.Auth)
	case a.Type == model.AuthOAuth2 && !basic:
		err = p.checkOAuth(&a)
	case a.Type != "" || basic || oauth:
		err = badAuth(".type",
			"must be basic, with username and password, or oauth2, with token_url, client_id and client_secret")
	}
	err = cmp.Or(err, parseKeyPair(&a))
	t.Auth = a
	return err
}

// checkBasic allows no password, as for an API key that is the username. But auth is
// shown without its password, and must not lose it by being sent back.
func checkBasic(a, old model.Auth) error {
	switch {
	case a.Username+a.Password == "":
		return badAuth(".username", "is required")
	case strings.Contains(a.Username, ":"):
		return badAuth(".username", "must not hold a colon")
	case a.Password == "" && old.Password != "" && a.Username == old.Username:
		return badAuth(".password", "must be given again, as auth is replaced whole; to have none, set auth to null first")
	}
	return nil
}

func (p urlPolicy) checkOAuth(a *model.Auth) (err error) {
	switch {
	case a.ClientID == "":
		return badAuth(".client_id", "is required")
	case a.ClientSecret == "" && a.Certificate == "":
		return badAuth(".client_secret", "is required, also in any change to auth, unless a client_certificate stands in for it")
	}
	a.TokenURL, err = p.parseURL("auth.token_url", a.TokenURL)
	return err
}

// parseKeyPair keeps the key out of Certificate, which is shown.
func parseKeyPair(a *model.Auth) error {
	if a.Certificate+a.Key == "" {
		return nil
	}
	chain, certificates, err := parseCertificates(a.Certificate)
	if err != nil {
		return badAuth(".client_certificate", err.Error())
	}
	if hasBadRSASize(certificates[0]) {
		return badAuth(".client_certificate", wantRSA)
	}
	key := pemBlocks(cmp.Or(a.Key, a.Certificate), "PRIVATE KEY")
	switch {
	case len(key) == 0:
		return badAuth(".client_key", "must be a private key in PEM form, which starts with -----BEGIN")
	case strings.HasPrefix(key[0].Type, "ENCRYPTED") || key[0].Headers["DEK-Info"] != "":
		return badAuth(".client_key", "is encrypted; decrypt it with openssl pkey")
	}
	a.Certificate, a.Key = chain, string(pem.EncodeToMemory(key[0]))
	if _, err := tls.X509KeyPair([]byte(a.Certificate), []byte(a.Key)); err != nil {
		return badAuth(".client_key", "must be the key of the first certificate in client_certificate")
	}
	return nil
}

func hasBadRSASize(c *x509.Certificate) bool {
	key, ok := c.PublicKey.(*rsa.PublicKey)
	return ok && (key.N.BitLen() < 2048 || key.N.BitLen() > maxRSABits)
}

const wantRSA = "must have RSA keys of 2,048 to 4,096 bits, or keys of another type"

const wantPEM = "must be certificates in PEM form, each of which starts with -----BEGIN CERTIFICATE----- on a line of its own"

func applyCA(given Optional[string], t *model.Target) error {
	if !given.Given {
		return nil
	}
	if strings.TrimSpace(given.Value) == "" {
		t.CA = ""
		return nil
	}
	tidy, certificates, err := parseCertificates(given.Value)
	if err != nil {
		return invalidf("ca_certificate", "%v", err)
	}
	if i := slices.IndexFunc(certificates, hasBadRSASize); i >= 0 {
		return invalidf("ca_certificate", "%s: take out certificate %d of %d, or have it issued again",
			wantRSA, i+1, len(certificates))
	}
	t.CA = tidy
	return nil
}

// parseCertificates returns only the certificates of a PEM text. An error continues a sentence about the field.
//
// Many old roots have a negative serial number. They parse, since go.mod sets x509negativeserial.
func parseCertificates(text string) (tidy string, all []*x509.Certificate, _ error) {
	blocks := pemBlocks(text, "CERTIFICATE")
	if len(blocks) == 0 {
		return "", nil, errors.New(wantPEM)
	}
	for i, block := range blocks {
		certificate, err := x509.ParseCertificate(block.Bytes)
		switch {
		case block.Type != "CERTIFICATE":
			return "", nil, fmt.Errorf("has a %.32s, as number %d of %d: convert it with openssl x509", block.Type, i+1, len(blocks))
		case err != nil:
			return "", nil, fmt.Errorf("has a certificate that cannot be used, number %d of %d (%.200s): take it out, "+
				"or have it issued again", i+1, len(blocks), strings.TrimPrefix(err.Error(), "x509: "))
		}
		tidy += string(pem.EncodeToMemory(block))
		all = append(all, certificate)
	}
	return tidy, all, nil
}

// pemBlocks allows for the indents and byte-order marks that pasting and joining leave.
func pemBlocks(text, typeEnd string) (blocks []*pem.Block) {
	var tidy []byte
	for line := range strings.Lines(text) {
		tidy = append(append(tidy, strings.Trim(line, " \t\r\n\ufeff")...), '\n')
	}
	for block, rest := pem.Decode(tidy); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, typeEnd) {
			blocks = append(blocks, block)
		}
	}
	return blocks
}
