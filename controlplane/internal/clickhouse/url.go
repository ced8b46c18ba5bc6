package clickhouse

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"hooklane/controlplane/internal/serverurl"
)

const (
	httpPort, httpsPort    = "8123", "8443"
	nativePort, nativeTLS  = "9000", "9440"
	defaultUser, defaultDB = "default", "hooklane"
	example                = "clickhouse://USER:PASSWORD@HOST:8123,HOST:8123/DATABASE"
)

// namePattern keeps a name safe between backquotes, and in a path in Keeper.
var namePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)

// URL is clickhouse://[USER:PASSWORD@]HOST[:PORT],…[/DATABASE][?OPTIONS].
type URL struct {
	Hosts    []string // replicas of one another, each with its port
	Database string
	Cluster  string // if set, the tables are replicated on it

	user, password string
	tls            serverurl.TLS
}

// ParseURL returns an error that continues a sentence about the URL, and quotes no part of it.
func ParseURL(text string) (u URL, err error) {
	hosts, parsed, err := serverurl.Parse(text, example)
	if err != nil {
		return u, err
	}
	u.user = cmp.Or(parsed.User.Username(), defaultUser)
	u.password, _ = parsed.User.Password()
	u.Database = cmp.Or(strings.Trim(parsed.Path, "/"), defaultDB)
	if !namePattern.MatchString(u.Database) {
		return u, errors.New("must name a database of up to 64 letters, digits, hyphens and underscores")
	}
	if err := u.readOptions(parsed.Query()); err != nil {
		return u, err
	}
	for _, host := range hosts {
		address, err := u.withPort(host)
		if err != nil {
			return u, err
		}
		u.Hosts = append(u.Hosts, address)
	}
	return u, nil
}

func (u *URL) readOptions(options url.Values) error {
	for given := range options {
		name, value := strings.ToLower(given), strings.TrimSpace(options.Get(given))
		if name == "secure" { // as ClickHouse's own clients spell it
			name = "tls"
		}
		switch known, err := u.tls.ReadOption(name, value); {
		case err != nil:
			return err
		case known:
		case name != "cluster":
			return errors.New("has an option other than cluster, tls, ca, cert, key and server_name")
		case !namePattern.MatchString(value):
			return errors.New("must name a cluster of up to 64 letters, digits, hyphens and underscores")
		default:
			u.Cluster = value
		}
	}
	return nil
}

func (u *URL) withPort(host string) (string, error) {
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		name, port = strings.Trim(host, "[]"), httpPort
		if u.tls.On {
			port = httpsPort
		}
	}
	switch _, err := strconv.ParseUint(port, 10, 16); {
	case err != nil:
		return "", errors.New("has a port that is not a number up to 65535")
	case port == nativePort || port == nativeTLS:
		return "", errors.New("has the port of ClickHouse's native protocol; give its HTTP port, 8123, or 8443 with tls=true")
	case port == httpsPort && !u.tls.On:
		return "", errors.New("has the port 8443, which takes TLS; add ?tls=true")
	}
	return net.JoinHostPort(name, port), nil
}
