// Package pubsubtest runs pstest, the test server of Google's Pub/Sub client, on loopback.
// It speaks gRPC without TLS, and checks no credentials.
package pubsubtest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"hooklane/internal/testutil/need"
)

// The topics of a Server.
const (
	Topic     = "projects/acme-shop/topics/orders"
	Throttled = "projects/acme-shop/topics/throttled" // always over its quota
)

// Account is the service account of a key.
const Account = "hooks@acme-shop.iam.gserviceaccount.com"

// Server is a pstest of the test's own.
type Server struct {
	URL string // http://127.0.0.1:PORT

	list string
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	program := strings.TrimSpace(os.Getenv("HOOKLANE_TEST_PUBSUB"))
	if program == "" {
		need.Missing(t, `HOOKLANE_TEST_PUBSUB is not set; run: eval "$(deploy/dev/pubsub)"`)
	}
	cmd := exec.Command(program, Topic)
	cmd.Env, cmd.Stderr = []string{}, os.Stderr
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		input.Close()
		_ = cmd.Wait()
	})
	var address, list string
	_, err = fmt.Fscanln(output, &address, &list)
	must(t, err)
	return &Server{URL: "http://" + address, list: list}
}

// Message is one that was published.
type Message struct {
	Data        []byte
	Attributes  map[string]string
	OrderingKey string
}

// Messages returns all that were published, oldest first.
func (s *Server) Messages(t testing.TB) (all []Message) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get(s.list)
	must(t, err)
	defer resp.Body.Close()
	must(t, json.NewDecoder(resp.Body).Decode(&all))
	return all
}

// NewKey returns a key of Account, and the file that Google would give for it.
func NewKey(t testing.TB) (key *rsa.PrivateKey, file string) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	text, err := json.MarshalIndent(map[string]string{
		"type": "service_account", "project_id": "acme-shop", "client_email": Account, "private_key_id": "4f1c09ab",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
		"token_uri":   "https://tokens.invalid/token",
	}, "", "  ")
	must(t, err)
	return key, string(text)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
