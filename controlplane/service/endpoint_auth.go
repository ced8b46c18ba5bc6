package service

import (
	"cmp"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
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
	Type model.AuthType `json:"type,omitempty" doc:"basic or oauth2. Leave it out to have only a client certificate."`

	Username string `json:"username,omitempty" maxLength:"1024"`
	Password string `json:"password,omitempty" maxLength:"2048"`

	TokenURL     string `json:"token_url,omitempty"`
	ClientID     string `json:"client_id,omitempty" maxLength:"1024"`
	ClientSecret string `json:"client_secret,omitempty" maxLength:"2048"`
	Scope        string `json:"scope,omitempty" maxLength:"1024" doc:"Separated by spaces."`
	Audience     string `json:"audience,omitempty" maxLength:"1024"`

	Certificate string `json:"client_certificate,omitempty" maxLength:"16384" doc:"A PEM chain, for mutual TLS."`
	Key         string `json:"client_key,omitempty" maxLength:"8192" doc:"Its PEM key, not encrypted. By default it is in client_certificate."`
}

func showAuth(a model.Auth) *Auth {
	a.Password, a.ClientSecret, a.Key = "", "", ""
	return orNull(Auth(a))
}

func badAuth(field, problem string) error { return Invalid("auth_invalid", "auth"+field, problem) }

func (p urlPolicy) applyAuth(given Optional[Auth], t *model.Target) (err error) {
	if !given.Given {
		return nil
	}
	a := model.Auth(given.Value)
	for _, text := range []*string{&a.Username, &a.TokenURL, &a.ClientID, &a.Audience} {
		*text = strings.TrimSpace(*text)
	}
	a.Scope = strings.Join(strings.Fields(a.Scope), " ")
	basic := a.Username+a.Password != ""
	oauth := a.TokenURL+a.ClientID+a.ClientSecret+a.Scope+a.Audience != ""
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
		return badAuth(".client_secret", "is required, unless a client_certificate stands in for it")
	}
	a.TokenURL, err = p.parseURL("auth.token_url", a.TokenURL)
	return err
}

// parseKeyPair keeps the key out of Certificate, which is shown.
func parseKeyPair(a *model.Auth) error {
	if a.Certificate+a.Key == "" {
		return nil
	}
	chain, certificates := parseCertificates(a.Certificate)
	if chain == "" {
		return badAuth(".client_certificate", wantPEM)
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
	var certificates []*x509.Certificate
	t.CA, certificates = parseCertificates(given.Value)
	switch {
	case t.CA == "" && strings.TrimSpace(given.Value) != "":
		return invalidf("ca_certificate", wantPEM)
	case slices.ContainsFunc(certificates, hasBadRSASize):
		return invalidf("ca_certificate", wantRSA)
	}
	return nil
}

// parseCertificates returns only the certificates of a PEM text, and none if one is damaged.
func parseCertificates(text string) (tidy string, all []*x509.Certificate) {
	for _, block := range pemBlocks(text, "CERTIFICATE") {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return "", nil
		}
		tidy += string(pem.EncodeToMemory(block))
		all = append(all, certificate)
	}
	return tidy, all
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
