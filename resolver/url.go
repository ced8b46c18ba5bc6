package resolver

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxURLBytes limits a URL, both as it was written and as String writes it.
const MaxURLBytes = 4096

var errLongURL = fmt.Errorf("must be at most %d bytes", MaxURLBytes)

// URL is where an endpoint's requests go.
type URL struct {
	TLS    bool
	Host   string // a name in lower-case ASCII with no final dot, or an address with no brackets
	Port   uint16
	Target string // the path and query, as sent; it may hold a token, so never log it
}

// ErrPlainHTTP is ParseURL's error for an http:// URL that is not allowed.
var ErrPlainHTTP = errors.New("must start with https://; plain http needs the operator's --allow-http")

// ParseURL reads a URL as people paste it. The path and query keep their bytes,
// except that those outside ASCII are percent-encoded; a fragment is dropped.
// It does not ask the guard. Its errors go after the word "url", and quote
// nothing of the input, any part of which may be a misplaced credential.
func ParseURL(raw string, allowHTTP bool) (URL, error) {
	raw = strings.TrimFunc(raw, func(r rune) bool { return unicode.IsSpace(r) || isInvisible(r) })
	if err := checkCharacters(raw); err != nil {
		return URL{}, err
	}
	var u URL
	scheme, rest, _ := strings.Cut(raw, "://")
	scheme = strings.ToLower(scheme)
	switch {
	case scheme == "https":
		u.TLS = true
	case scheme == "http" && !allowHTTP:
		return URL{}, ErrPlainHTTP
	case scheme != "http":
		return URL{}, errors.New("must start with https://")
	}
	rest, _, _ = strings.Cut(rest, "#")
	end := strings.IndexAny(rest+"/", "/?")
	err := u.setAuthority(rest[:end])
	if err == nil {
		u.Target, err = parseTarget(rest[end:])
	}
	if err != nil {
		return URL{}, err
	}
	if len(u.String()) > MaxURLBytes {
		return URL{}, fmt.Errorf("%w once it is encoded", errLongURL)
	}
	return u, nil
}

func isInvisible(r rune) bool { return unicode.Is(unicode.Cf, r) }

func checkCharacters(raw string) error {
	switch {
	case raw == "":
		return errors.New("must not be empty")
	case len(raw) > MaxURLBytes:
		return errLongURL
	case !utf8.ValidString(raw):
		return errors.New("must be UTF-8")
	case strings.ContainsFunc(raw, unicode.IsControl):
		return errors.New("must not hold a control character, such as a tab or a line break")
	case strings.ContainsFunc(raw, unicode.IsSpace):
		return errors.New("must not hold a space; in a path or query, write %20")
	case strings.Contains(raw, `\`):
		return errors.New("must not hold a backslash; write / or %5C")
	}
	return nil
}

func (u *URL) setAuthority(authority string) (err error) {
	if strings.Contains(authority, "@") {
		return errors.New("must not hold a user name or password; put credentials in auth")
	}
	host, port := authority, ""
	if colon := strings.LastIndexByte(authority, ':'); colon > strings.LastIndexByte(authority, ']') {
		host, port = authority[:colon], authority[colon+1:]
	}
	if u.Host, err = parseHost(host); err != nil {
		return err
	}
	u.Port = u.defaultPort()
	if port != "" {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return errors.New("must have a port from 1 to 65535, or none")
		}
		u.Port = uint16(n)
	}
	return nil
}

func parseTarget(text string) (string, error) {
	if strings.ContainsFunc(text, isInvisible) {
		return "", errors.New("must not hold an invisible character, such as a zero-width space")
	}
	// Servers refuse a stray % in a path, but most take it in a query.
	path, _, _ := strings.Cut(text, "?")
	if _, err := url.PathUnescape(path); err != nil {
		return "", errors.New("must have two hex digits after each % in its path; for the sign itself, write %25")
	}
	var target []byte
	if path == "" {
		target = append(target, '/')
	}
	for _, c := range []byte(text) {
		if c < utf8.RuneSelf {
			target = append(target, c)
		} else {
			target = fmt.Appendf(target, "%%%02X", c)
		}
	}
	return string(target), nil
}

func (u URL) defaultPort() uint16 {
	if u.TLS {
		return 443
	}
	return 80
}

// Authority returns the value of the Host header, which leaves out a default port.
func (u URL) Authority() string {
	host := u.Host
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if u.Port == u.defaultPort() {
		return host
	}
	return host + ":" + strconv.Itoa(int(u.Port))
}

// String returns the whole URL, in a form that ParseURL reads back unchanged.
func (u URL) String() string {
	if u.TLS {
		return "https://" + u.Authority() + u.Target
	}
	return "http://" + u.Authority() + u.Target
}

// Literal returns the host's address if the host is one and not a name.
func (u URL) Literal() (netip.Addr, bool) {
	addr, err := netip.ParseAddr(u.Host)
	return addr, err == nil
}
