package registry

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"

	"hooklane/controlplane/store"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/cutproxy"
)

func editURL(t *testing.T, cfg Config, edit func(*url.URL)) Config {
	u, err := url.Parse(cfg.URL)
	must(t, err)
	edit(u)
	cfg.URL = u.String()
	return cfg
}

func TestOutageIsWaitedOutFromTheStart(t *testing.T) {
	var proxy *cutproxy.Proxy
	cfg := editURL(t, postgresConfig(t), func(u *url.URL) {
		proxy = cutproxy.Start(t, u.Host, nil)
		u.Host = proxy.Addr()
	})
	proxy.Cut()
	r, _ := start(t, cfg)
	for _, id := range []string{"we_1", "we_2"} {
		proxy.Cut()
		_, read := r.Tenant(t.Context(), "acme")
		_, applied := r.ApplyOutcomes(t.Context(), nil)
		for i, err := range []error{read, applied, r.CreateEndpoint(t.Context(), draft(id)), r.Ready(t.Context())} {
			if !errors.Is(err, store.ErrUnavailable) {
				t.Errorf("%s: call %d returned %v", id, i, err)
			}
		}
		proxy.Mend()
		eventually(t, "a change", func() bool { return r.CreateEndpoint(t.Context(), draft(id)) == nil })
		if newest(t, cfg, id).Endpoint == nil {
			t.Errorf("%s is not on the topic", id)
		}
	}
}

func TestOpenNamesWhatWaitingWillNotMend(t *testing.T) {
	cfg := editURL(t, postgresConfig(t), func(u *url.URL) { u.Path += "_misspelt" })
	if _, err := Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "does not exist") {
		t.Errorf("got %v", err)
	}
	cfg = editURL(t, cfg, func(u *url.URL) { u.User = url.UserPassword("nobody_at_all", "hunter2") })
	if _, err := Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "nobody_at_all") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestBadURLsAreExplainedWithoutThePassword(t *testing.T) {
	for typed, want := range map[string]string{
		"mysql://u:hunter2@db/x":                        "postgres://",
		"host=db password=hunter2":                      "postgres://",
		"postgres://u:12/hunter2@db/x":                  "%2F",
		"postgres://u:a@hunter2@db/x":                   "%40",
		"postgres://u:a#hunter2@db/x":                   "%23",
		"postgres://u:%hunter2@db/x":                    "%25",
		"postgres://u:hunter2/x":                        "port",
		"postgres://u@db/x?password=hunter2&sslmode=on": "sslmode",
		"postgres://u:hunter2@db/x?sslmode=verify-full&sslrootcert=/no/such/file": "sslrootcert",
	} {
		if err := CheckURL(typed); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", typed, err, want)
		}
	}
	must(t, CheckURL(" PostgreSQL://u:a%40b@db-1:5432,db-2:5432/x\r\n"))
}

func TestADatabaseThatWentBackTakesNoChange(t *testing.T) {
	cfg := postgresConfig(t)
	r, _ := start(t, cfg)
	mustCreate(t, r, "we_1")
	must(t, r.db.Exec(t.Context(), `UPDATE registry SET revision = revision - 1`))
	if err := r.CreateEndpoint(t.Context(), draft("we_2")); err == nil || !strings.Contains(err.Error(), "has gone back") {
		t.Errorf("got %v", err)
	}
}

// inCluster is a stream that claims to be on the named cluster's brokers.
type inCluster struct {
	stream.Stream
	id string
}

func (c inCluster) Identity(_ context.Context, topic string) (string, error) {
	return c.id + "/" + topic, nil
}

func TestReplicasMustShareACluster(t *testing.T) {
	cfg := postgresConfig(t)
	cfg.Stream = inCluster{Stream: cfg.Stream, id: "east"}
	start(t, cfg)
	other, _ := streamtest.Local(t)
	cfg.Stream = inCluster{Stream: other, id: "west"}
	if _, err := Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "cluster east, not") {
		t.Errorf("got %v", err)
	}
}
