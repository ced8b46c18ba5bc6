// Package serverurl reads the parts that the URLs of Cassandra and ClickHouse share: several hosts, and options for TLS.
// Its errors continue a sentence about the URL, and quote no part of it.
package serverurl

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
)

// Parse reads SCHEME://[USER:PASSWORD@]HOST[:PORT],…[/NAME][?OPTIONS]. Only hosts has the hosts.
func Parse(text, example string) (hosts []string, rest *url.URL, _ error) {
	_, text, _ = strings.Cut(strings.TrimSpace(text), "://")
	start := strings.LastIndex(text, "@") + 1
	end := start + strings.IndexAny(text[start:]+"/", "/?")
	hosts = strings.FieldsFunc(text[start:end], func(r rune) bool { return r == ',' || r == ' ' })
	rest, err := url.Parse("server://" + text[:start] + "hosts" + text[end:]) // it takes only one
	if err != nil || rest.Host != "hosts" || len(hosts) == 0 {
		return nil, nil, errors.New("must be a URL such as " + example +
			"; in the password, write / as %2F, ? as %3F, # as %23 and % as %25")
	}
	return hosts, rest, nil
}

// TLS holds the options tls, ca, cert, key and server_name. Any of the last four turns TLS on.
type TLS struct {
	On                        bool
	CAFile, CertFile, KeyFile string
	ServerName                string
}

// ReadOption takes an option's name in lower case, and reports whether it is one of these.
func (t *TLS) ReadOption(name, value string) (known bool, _ error) {
	texts := map[string]*string{"ca": &t.CAFile, "cert": &t.CertFile, "key": &t.KeyFile, "server_name": &t.ServerName}
	switch {
	case name == "tls":
		on, err := strconv.ParseBool(value)
		if err != nil {
			return true, errors.New("must have true or false for tls")
		}
		t.On = t.On || on
	case texts[name] != nil:
		*texts[name], t.On = value, true
	default:
		return false, nil
	}
	return true, nil
}

// Config reads the files. It leaves the server's name to the caller.
func (t *TLS) Config() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CAFile != "" {
		text, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("the option ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("the option ca: %s has no certificate in PEM form", t.CAFile)
		}
	}
	if t.CertFile != "" || t.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("the options cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
