package main

import (
	"errors"
	"log/slog"
	"net/url"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/schema"
)

// registryFlags say how a schema registry is reached.
type registryFlags struct {
	SchemaRegistry         []string `placeholder:"URL" help:"The schema registry of topics in Avro or Protobuf. Of several URLs, the first that answers is used. Nodes and recorders need it."`
	SchemaRegistryUser     string   `placeholder:"NAME" help:"For the registry's basic auth. It and the password may be in the URL instead."`
	SchemaRegistryPassword string   `placeholder:"TEXT" help:"That user's password. Give it as a variable."`
	SchemaRegistryCAFile   string   `name:"schema-registry-ca-file" placeholder:"FILE" help:"PEM certificates that the registry's is checked against, in place of the system's."`
	SchemaRegistryCertFile string   `placeholder:"FILE" help:"A PEM client certificate for the registry. It is read for each connection."`
	SchemaRegistryKeyFile  string   `placeholder:"FILE" help:"That certificate's PEM key, not encrypted. By default it is in the certificate's file."`
}

// check quotes no URL, which may hold a password.
func (f registryFlags) check() error {
	hasFiles := f.SchemaRegistryCAFile != "" || f.SchemaRegistryCertFile != ""
	for _, text := range f.SchemaRegistry {
		switch u, err := url.Parse(text); {
		case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery+u.Fragment != "":
			return errors.New("--schema-registry must be a URL such as https://registry.example:8081; " +
				"a password with / ? # or % goes in --schema-registry-password")
		case u.Scheme == "http" && hasFiles:
			return errors.New("--schema-registry starts with http://, but has certificates for TLS")
		}
	}
	switch {
	case f.SchemaRegistryKeyFile != "" && f.SchemaRegistryCertFile == "":
		return errors.New("--schema-registry-key-file needs --schema-registry-cert-file")
	case (f.SchemaRegistryUser == "") != (f.SchemaRegistryPassword == ""):
		return errors.New("--schema-registry-user and --schema-registry-password need each other")
	}
	return nil
}

// open makes no request, so a process starts while the registry is down. log may be nil.
func (f registryFlags) open(set *metrics.Set, log *slog.Logger) (*schema.Registry, error) {
	files := tlsFiles{"--schema-registry", f.SchemaRegistryCAFile, f.SchemaRegistryCertFile, f.SchemaRegistryKeyFile}
	secure, err := files.config()
	if err != nil {
		return nil, err
	}
	return schema.New(schema.Config{
		URLs: f.SchemaRegistry, User: f.SchemaRegistryUser, Password: f.SchemaRegistryPassword, TLS: secure,
		Metrics: set, Logger: log,
	})
}
