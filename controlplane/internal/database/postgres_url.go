package database

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const encodingAdvice = "in the password, write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25"

// CheckURL says what is wrong with the URL of a PostgreSQL database. It quotes no part of it.
func CheckURL(url string) error {
	_, err := ParsePostgresURL(url, "", 0)
	return err
}

// ParsePostgresURL returns the settings of every connection that Hooklane makes to PostgreSQL. The name and the timeout
// apply unless the URL has its own. The error continues a sentence about the URL, and quotes no part of it.
func ParsePostgresURL(url, applicationName string, connectTimeout time.Duration) (*pgxpool.Config, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(url), "://")
	if !strings.EqualFold(scheme, "postgres") && !strings.EqualFold(scheme, "postgresql") {
		return nil, errors.New("must be a URL such as postgres://USER:PASSWORD@HOST:5432/NAME")
	}
	// A piece of such a password would be taken for a host or a name, which errors show.
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		return nil, errors.New("has an @ out of place: " + encodingAdvice)
	}
	config, err := pgxpool.ParseConfig("postgres://" + rest)
	if err != nil {
		return nil, withoutURL(err)
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], applicationName)
	if conn.ValidateConnect == nil { // of several hosts, take the primary
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	return config, nil
}

// withoutURL rewords an error of the driver, which quotes the URL, and cannot always tell which part is the password.
func withoutURL(err error) error {
	cause := err.Error()
	cause = cause[strings.LastIndex(cause, "`")+1:]
	for _, known := range []struct{ word, parameter string }{
		{"sslmode", "sslmode"}, {"CA ", "sslrootcert"}, {"sslkey", "sslkey"}, {"cert", "sslcert"},
		{"connect_timeout", "connect_timeout"}, {"target_session_attrs", "target_session_attrs"},
	} {
		if strings.Contains(cause, known.word) {
			return fmt.Errorf("has a value for %s that cannot be used", known.parameter)
		}
	}
	return errors.New("cannot be read: check its port and parameters; " + encodingAdvice)
}
