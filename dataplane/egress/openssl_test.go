package egress

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"hooklane/internal/certs"
	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

// openSSL is `openssl s_server`. It prints what it is sent, and sends what it
// is typed, except that some single letters are commands.
type openSSL struct {
	t     testing.TB
	url   string
	stdin io.Writer

	mu     sync.Mutex
	output bytes.Buffer
}

func (r *rig) openSSL(args ...string) *openSSL {
	if _, err := exec.LookPath("openssl"); err != nil {
		if os.Getenv("CI") == "true" {
			r.t.Fatal(err)
		}
		r.t.Skip(err)
	}
	if version := must(exec.Command("openssl", "version").Output()); !bytes.HasPrefix(version, []byte("OpenSSL")) && os.Getenv("CI") != "true" {
		r.t.Skipf("openssl is %s", version)
	}
	chain, key, err := certs.EncodePEM(must(r.authority.Issue(host)))
	if err != nil {
		r.t.Fatal(err)
	}
	pem := filepath.Join(r.t.TempDir(), "server.pem")
	if err := os.WriteFile(pem, append(chain, key...), 0o600); err != nil {
		r.t.Fatal(err)
	}
	cmd := exec.CommandContext(r.t.Context(), "openssl", append([]string{"s_server", "-accept", "127.0.0.1:0", "-cert", pem}, args...)...)
	s := &openSSL{t: r.t, stdin: must(cmd.StdinPipe())}
	cmd.Stdout, cmd.Stderr = s, s
	if err := cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = cmd.Wait() })
	s.url = fmt.Sprintf("https://%s:%s", host, s.await(`ACCEPT 127.0.0.1:(\d+)\n`)[1])
	return s
}

func (s *openSSL) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.Write(p)
}

// await consumes the output up to a match.
func (s *openSSL) await(pattern string) (match []string) {
	s.t.Helper()
	re := regexp.MustCompile(pattern)
	eventually(s.t, "openssl prints "+pattern, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		output := s.output.String()
		if match = re.FindStringSubmatch(output); match != nil {
			s.output.Next(strings.Index(output, match[0]) + len(match[0]))
		}
		return match != nil
	})
	return match
}

func (s *openSSL) enter(text string) { must(io.WriteString(s.stdin, text)) }

// exchange sends a request, runs between once it has arrived, and has it answered.
func (s *openSSL) exchange(r *rig, response string, between func()) {
	s.t.Helper()
	done := r.start(r.target(s.url, 2*testTimeout), []byte("<body>"))
	s.await("<body>")
	between()
	s.enter(response)
	if got := done.next(s.t); !got.Delivered() || got.Snippet != "ok" {
		s.t.Fatalf("%+v", got)
	}
}

func TestOpenSSLSessionTickets(t *testing.T) {
	for _, version := range []string{"-tls1_2", "-tls1_3"} {
		r := newRig(t, conns.Config{})
		s := r.openSSL(version)
		s.exchange(r, ok, func() {})
		s.exchange(r, withBody("200 OK", "Connection: close\r\n", "ok"), func() {})
		s.exchange(r, ok, func() {})
		if full, resumed := r.handshakes("full"), r.handshakes("resumed"); full != 1 || resumed != 1 {
			t.Errorf("%s: %d full handshakes and %d resumed, want one of each", version, full, resumed)
		}
	}
}

func TestOpenSSLRenegotiation(t *testing.T) {
	renegotiate := func(s *openSSL) {
		s.enter("r\n")
		s.await(`(?s)HelloRequest.*<<<[^\n]*Finished.*>>>[^\n]*Finished`)
	}
	t.Run("after the request", func(t *testing.T) {
		r := newRig(t, conns.Config{})
		s := r.openSSL("-tls1_2", "-msg")
		s.exchange(r, ok, func() { renegotiate(s) })
		s.exchange(r, ok, func() {})
		if n := r.dials(); n != 1 {
			t.Errorf("%d connections", n)
		}
	})
	t.Run("while idle", func(t *testing.T) {
		r := newRig(t, conns.Config{})
		s := r.openSSL("-tls1_2", "-msg")
		s.exchange(r, ok, func() {})
		renegotiate(s)
		s.exchange(r, ok, func() {})
	})
}

func TestOpenSSLKeyUpdate(t *testing.T) {
	r := newRig(t, conns.Config{})
	s := r.openSSL("-tls1_3", "-msg")
	s.exchange(r, ok, func() {
		s.enter("K\n")
		s.await(`<<<[^\n]*KeyUpdate`)
	})
	s.exchange(r, ok, func() {})
}

func TestOpenSSLWithOnlyHTTP2(t *testing.T) {
	r := newRig(t, conns.Config{})
	expectFault(t, r.try(r.withoutHTTP2(r.openSSL("-alpn", "h2").url)), model.FaultProtocol, "only HTTP/2")
}
