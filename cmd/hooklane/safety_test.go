package main

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/testutil/mailtest"
)

// forbiddenPort returns a port on 127.0.0.2, also known as inside.example, that must get no connection.
func (s *site) forbiddenPort() int {
	address := netip.MustParseAddr("127.0.0.2")
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: address.AsSlice()})
	if err != nil {
		lacks(s.t, "the loopback address 127.0.0.2")
	}
	s.dns.Set("inside.example", address)
	s.t.Cleanup(func() { // any connection would be waiting in the listener's backlog
		defer listener.Close()
		must(s.t, listener.SetDeadline(time.Now().Add(100*time.Millisecond)))
		if _, err := listener.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
			s.t.Errorf("the forbidden address got a connection (%v)", err)
		}
	})
	return listener.Addr().(*net.TCPAddr).Port
}

func TestAForbiddenAddressGetsNoConnection(t *testing.T) {
	const forbidden = "127.0.0.2"
	s := briskSite(t)
	port := s.forbiddenPort()
	s.start()
	create := func(want int, host, more string) string {
		url := fmt.Sprintf("https://%s:%d/", host, port)
		return s.post(want, "/v1/webhook_endpoints", fmt.Sprintf(`{"url":%q%s}`, url, more)).Raw
	}
	for _, answer := range []string{create(http.StatusBadRequest, forbidden, ""), create(http.StatusCreated, "inside.example", "")} {
		if !strings.Contains(answer, "destination not allowed") || strings.Contains(answer, forbidden) {
			t.Errorf("the API answered %s", answer)
		}
	}
	create(http.StatusCreated, "inside.example", `,"verify":false`)
	s.publish("evt_1")
	s.awaitMetric("hooklane_dead_letters_total", 1)
	s.stop()
}

// makeSecrets has the API make one of each kind, in calls whose answers it stores.
func (s *site) makeSecrets() map[string]string {
	s.idempotent = true
	defer func() { s.idempotent = false }()
	secrets := map[string]string{"a tenant's key": s.post(http.StatusCreated, "/v1/tenants/"+testTenant+"/keys", `{"scopes":["event:write"]}`).Get("key").Str}
	for _, scheme := range []string{"standard", "ed25519", "sha256"} {
		id := s.post(http.StatusCreated, "/v1/webhook_endpoints", `{"url":"https://unknown.example","signature":"`+scheme+`"}`).Get("id").Str
		s.post(http.StatusOK, "/v1/webhook_endpoints/"+id+"/rotate_secret", "")
		exported := gjson.Get(s.get(s.api+"/v1/endpoint_export"), "data.0")
		secrets["a new "+scheme+" secret"], secrets["an old "+scheme+" secret"] = exported.Get("secret").Str[6:], exported.Get("previous_secrets.0.secret").Str[6:]
	}
	return secrets
}

func TestSecretsAreNeitherStoredNorShown(t *testing.T) {
	adminKey, masterKey, token, payload, description := rand.Text(), seal.NewMasterKey(), rand.Text(), rand.Text(), rand.Text()
	jwtSecret, smtpPassword := rand.Text()+rand.Text(), rand.Text()
	s := briskSite(t, "--admin-key", adminKey, "--master-key", masterKey, "--log-level", "debug", "--jwt-secret", jwtSecret,
		"--smtp", strings.Replace(mailtest.Start(t).URL, "//", "//ops:"+smtpPassword+"@", 1), "--mail-from", "hooks@platform.example")
	s.adminKey = adminKey
	s.start()
	r := s.newReceiver()
	r.url += "/" + token + "?token=" + token
	s.register(r)
	for _, host := range []string{"unknown.example", "wrong-name.hooks.example"} { // DNS and TLS failures
		s.post(http.StatusCreated, "/v1/webhook_endpoints", fmt.Sprintf(`{"url":%q,"secret":%q,"description":%q,"verify":false}`,
			strings.Replace(r.url, "shop.hooks.example", host, 1), r.secret, description))
	}
	s.post(http.StatusAccepted, "/v1/events", envelope("evt_1", "order.paid", `"`+payload+`"`))
	r.awaitDelivered("evt_1")
	s.awaitMetric("hooklane_retry_log_deliveries", 2)
	s.awaitJSON("/v1/events/evt_1", "data", payload)
	secrets := s.makeSecrets()

	shown := s.get(s.ops+"/metrics") + s.expect(http.StatusNotFound, http.MethodGet, s.ops+"/debug/pprof/cmdline", "")
	s.kill() // so that nothing is tidied away
	shown += s.output()
	var stored strings.Builder
	must(t, filepath.WalkDir(s.dataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			stored.WriteString(readText(t, path))
		}
		return err
	}))
	if !strings.Contains(stored.String(), description) {
		t.Fatal("the search cannot see what is stored in the clear")
	}
	key, err := model.ParseSecret(r.secret)
	must(t, err)
	maps.Copy(secrets, map[string]string{
		"the JWT secret": jwtSecret, "the SMTP password": smtpPassword,
		"the admin key": adminKey, "the master key": masterKey, "the URL's token": token,
		"the secret's bytes": string(key), "the secret's text": base64.RawStdEncoding.EncodeToString(key),
	})
	for name, secret := range secrets {
		if strings.Contains(stored.String(), secret) {
			t.Errorf("the data dir holds %s", name)
		}
		if strings.Contains(shown, secret) {
			t.Errorf("the log or the ops port shows %s", name)
		}
	}
	if strings.Contains(shown, payload) {
		t.Error("the log or the ops port shows a payload")
	}
	if history := readText(t, s.dataDir+"/"+historyFile) + readText(t, s.dataDir+"/"+historyFile+"-wal"); strings.Contains(history, payload) || !strings.Contains(history, "evt_1") {
		t.Error("the history holds the payload in the clear, or cannot be searched")
	}
}
