package database

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

const encodingAdvice = "in the password, write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25"

// CheckURL says what is wrong with the URL of a PostgreSQL database. It quotes no part of it.
func CheckURL(url string) error {
	_, err := parseURL(url)
	return err
}

func parseURL(url string) (*pgx.ConnConfig, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(url), "://")
	if !strings.EqualFold(scheme, "postgres") && !strings.EqualFold(scheme, "postgresql") {
		return nil, errors.New("must be a URL such as postgres://USER:PASSWORD@HOST:5432/NAME")
	}
	// A piece of such a password would be taken for a host or a name, which errors show.
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		return nil, errors.New("has an @ out of place: " + encodingAdvice)
	}
	config, err := pgx.ParseConfig("postgres://" + rest)
	if err == nil {
		return config, nil
	}
	// err quotes the URL, and hides the password only where it can tell which part that is.
	cause := err.Error()
	cause = cause[strings.LastIndex(cause, "`")+1:]
	for _, known := range []struct{ word, parameter string }{
		{"sslmode", "sslmode"}, {"CA ", "sslrootcert"}, {"sslkey", "sslkey"}, {"cert", "sslcert"},
		{"connect_timeout", "connect_timeout"}, {"target_session_attrs", "target_session_attrs"},
	} {
		if strings.Contains(cause, known.word) {
			return nil, fmt.Errorf("has a value for %s that cannot be used", known.parameter)
		}
	}
	return nil, errors.New("cannot be read: check its port and parameters; " + encodingAdvice)
}
