// Package awstest runs moto on loopback, as a stand-in for SQS, EventBridge and KMS.
// It checks no signature, and any credentials reach the same account.
package awstest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"hooklane/internal/testutil/need"
)

// What clients of the server use.
const (
	Region          = "us-east-1"
	Account         = "123456789012"
	AccessKeyID     = "AKIAHOOKLANETESTONLY"
	SecretAccessKey = "only/for+tests/only/for+tests/0123456789"
)

// Service is one that speaks AWS's JSON protocol.
type Service struct{ name, target, version string }

// The services that tests use.
var (
	SQS         = Service{"sqs", "AmazonSQS", "1.0"}
	EventBridge = Service{"events", "AWSEvents", "1.1"}
	KMS         = Service{"kms", "TrentService", "1.1"}
)

// Server is a moto of the test's own.
type Server struct {
	URL string // http://127.0.0.1:PORT

	client http.Client
}

var listening = regexp.MustCompile(`Running on (http://127\.0\.0\.1:\d+)`)

// Start runs a server until the test ends. That takes a second or two, so let subtests share one.
func Start(t testing.TB) *Server {
	t.Helper()
	program := strings.TrimSpace(os.Getenv("HOOKLANE_TEST_MOTO"))
	if program == "" {
		need.Missing(t, `HOOKLANE_TEST_MOTO is not set; run: eval "$(deploy/dev/moto)"`)
	}
	cmd := exec.Command(program, "--host", "127.0.0.1", "--port", "0")
	cmd.Env = []string{"HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true", "PYTHONUNBUFFERED=1"}
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{client: http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	defer time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	var said []string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if found := listening.FindStringSubmatch(lines.Text()); found != nil {
			s.URL = found[1]
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return s
		}
		said = append(said, lines.Text())
	}
	t.Fatalf("moto did not start:\n%s", strings.Join(said, "\n"))
	return nil
}

// Call runs an action such as CreateQueue, which must succeed, and decodes its answer into out, unless that is nil.
func (s *Server) Call(t testing.TB, service Service, action string, in, out any) {
	t.Helper()
	body, err := json.Marshal(in)
	if err != nil {
		t.Fatal(err)
	}
	req, _ := http.NewRequest(http.MethodPost, s.URL, bytes.NewReader(body))
	req.Header.Set("Content-Type", "application/x-amz-json-"+service.version)
	req.Header.Set("X-Amz-Target", service.target+"."+action)
	// Moto reads the service and the region from here.
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+AccessKeyID+"/20260101/"+Region+"/"+service.name+
		"/aws4_request, SignedHeaders=host, Signature=0")
	resp, err := s.client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	if err == nil && out != nil && resp.StatusCode == http.StatusOK {
		err = json.Unmarshal(body, out)
	}
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s: %s (%v)", action, resp.Status, body, err)
	}
}
