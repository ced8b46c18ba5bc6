package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"hooklane/internal/seal"
	"hooklane/internal/testutil/cutproxy"
	"hooklane/internal/testutil/pgtest"
)

// giveKeys starts every process with the keys that --database requires.
func (s *site) giveKeys() (masterKey string) {
	s.adminKey, masterKey = "the-admin-key-of-a-test", seal.NewMasterKey()
	s.flags = append(s.flags, "--admin-key", s.adminKey, "--master-key", masterKey)
	return masterKey
}

// startApart starts a process with no API, and returns its ops port too.
func (s *site) startApart(flags ...string) (c *child, ops string) {
	s.t.Helper()
	c = spawn(s.t, s.command(append(flags, "--data-dir", s.t.TempDir())...))
	return c, "http://" + c.await(`msg=listening ops=(\S+)\n`)[0]
}

// expectRetryLater expects a 503 that says when to come back, and why.
func (s *site) expectRetryLater(method, path, body, words string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.api+path, strings.NewReader(body))
	must(s.t, err)
	req.Header = http.Header{"Authorization": {"Bearer " + s.adminKey}, "Hooklane-Tenant": {testTenant}}
	resp, err := s.client.Do(req)
	must(s.t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	must(s.t, err)
	if resp.StatusCode != http.StatusServiceUnavailable || resp.Header.Get("Retry-After") == "" || !strings.Contains(string(answer), words) {
		s.t.Fatalf("%s %s: got %d %v %s; want a 503 that says %q", method, path, resp.StatusCode, resp.Header, answer, words)
	}
}

func (s *site) awaitStatus(want int, method, path, body string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(want, " from ", path), func() bool {
		status, _, _ := s.request(method, s.api+path, body)
		return status == want
	})
}

func (s *site) expectNotReady(words string) {
	s.t.Helper()
	if why := s.expect(http.StatusServiceUnavailable, http.MethodGet, s.ops+"/ready", ""); !strings.Contains(why, words) {
		s.t.Errorf("/ready says %s", why)
	}
}

func TestReplicasShareTheDatabase(t *testing.T) {
	c := newCluster(t)
	c.giveKeys()
	c.flags = append(c.flags, "--database", pgtest.URL(t))
	c.startApart("--roles", "recorder")
	_, ops := c.startApart("--roles", "node")
	first := c.start("--roles", "api").child
	c.awaitReady(ops)
	r := c.newReceiver()
	endpoint := c.register(r)

	c.start("--roles", "api")
	first.kill()
	r.answerAll(http.StatusGone)
	c.publish("gone")
	c.awaitField(endpoint, "status", "disabled")
	if _, err := os.Stat(c.dataDir); err == nil {
		t.Error("a replica made a data dir")
	}
}

func TestDeliveringGoesOnWhilePostgreSQLIsDown(t *testing.T) {
	s := briskSite(t)
	s.giveKeys()
	database, err := url.Parse(pgtest.URL(t))
	must(t, err)
	proxy := cutproxy.Start(t, database.Host, nil)
	database.Host = proxy.Addr()
	s.flags = append(s.flags, "--database", database.String())
	s.start()
	r, leaving := s.newReceiver(), s.newReceiver()
	s.register(r)
	endpoint := s.register(leaving)
	leaving.answerAll(http.StatusGone)

	proxy.Cut()
	var logs string
	for _, id := range []string{"running", "restarted"} {
		if id == "restarted" {
			s.stop()
			logs += s.output()
			s.start()
		}
		s.expectRetryLater(http.MethodGet, endpoint, "", "database")
		s.expectRetryLater(http.MethodPost, endpoint+"/pause", "", "database")
		s.expectNotReady("the database is not available")
		s.publish(id)
		r.awaitDelivered(id)
		s.await("cannot record.*group=hooklane.recorder")
	}

	proxy.Mend()
	s.awaitReady(s.ops)
	s.awaitField(endpoint, "status", "disabled")
	s.stop()
	if password, _ := database.User.Password(); len(password) > 8 && strings.Contains(logs+s.output(), password) {
		t.Error("the log has the database's password")
	}
}

// proxyBroker returns a proxy that the broker's answers name in place of the broker.
func proxyBroker(t *testing.T, broker string) *cutproxy.Proxy {
	onWire := func(address string) []byte {
		host, port, _ := net.SplitHostPort(address)
		number, _ := strconv.ParseUint(port, 10, 16)
		return binary.BigEndian.AppendUint32([]byte(host), uint32(number))
	}
	if !strings.HasPrefix(broker, "127.0.0.1:") || strings.Contains(broker, ",") {
		t.Skip("this test needs a single broker on 127.0.0.1")
	}
	var proxy atomic.Pointer[cutproxy.Proxy]
	proxy.Store(cutproxy.Start(t, broker, func(client io.Writer, server io.Reader) (int64, error) {
		for {
			var size uint32
			if err := binary.Read(server, binary.BigEndian, &size); err != nil {
				return 0, err
			}
			frame := binary.BigEndian.AppendUint32(make([]byte, 0, 4+size), size)[:4+size]
			if _, err := io.ReadFull(server, frame[4:]); err != nil {
				return 0, err
			}
			if _, err := client.Write(bytes.ReplaceAll(frame, onWire(broker), onWire(proxy.Load().Addr()))); err != nil {
				return 0, err
			}
		}
	}))
	return proxy.Load()
}

func TestTheAPIRefusesWhileTheBrokerIsUnreachable(t *testing.T) {
	c := newCluster(t)
	c.giveKeys()
	proxy := proxyBroker(t, c.brokers)
	c.startApart("--roles", "node")
	c.flags[slices.Index(c.flags, c.brokers)] = proxy.Addr()
	c.start("--roles", "api", "--database", pgtest.URL(t))
	r := c.newReceiver()
	endpoint := c.register(r)

	proxy.Cut()
	c.expectRetryLater(http.MethodPost, "/v1/events", sampleEvent("unknown"), "may or may not be stored")
	c.expectRetryLater(http.MethodPost, "/v1/events", sampleEvent("refused"), "nothing was stored")
	c.expectRetryLater(http.MethodPost, endpoint+"/pause", "", "nothing was stored")
	c.awaitField(endpoint, "status", "enabled")
	c.expectNotReady("the topics cannot be reached")

	proxy.Mend()
	c.awaitStatus(http.StatusAccepted, http.MethodPost, "/v1/events", sampleEvent("after"))
	r.awaitDelivered("after")
	r.expectNone("refused")
}
