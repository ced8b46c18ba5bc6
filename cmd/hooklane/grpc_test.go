//go:build !race

package main

import (
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hooklane/internal/certs"
)

// grpcurl prepares a call. flags say how to connect.
func (s *site) grpcurl(method, message string, flags ...string) *exec.Cmd {
	return command(s.t, "grpcurl", append(flags, "-H", "authorization: Bearer "+s.adminKey, "-H", "hooklane-tenant: "+testTenant,
		"-d", message, strings.TrimPrefix(s.api, "http://"), "hooklane.v1.WebhookService/"+method)...)
}

func (s *site) rpc(method, message string) gjson.Result {
	s.t.Helper()
	c := spawn(s.t, s.grpcurl(method, message, "-plaintext"))
	c.succeed()
	return gjson.Parse(c.output())
}

func TestTheGRPCPage(t *testing.T) {
	s := briskSite(t)
	needs(t, "grpcurl")
	r := s.start().newReceiver()
	d := newDesk(t)
	d.write("hooklane-data/admin.key", s.adminKey)
	blocks := codeBlocks(t, "docs/reference/api.md", "gRPC", "sh")
	secret := regexp.MustCompile(`whsec_\w+`).FindString(readText(t, root+"/README.md"))
	here := strings.NewReplacer("127.0.0.1:8080", strings.TrimPrefix(s.api, "http://"), "https://127.0.0.1:9000/in", r.url, secret, r.secret, "acme", testTenant)
	define, _, _ := strings.Cut(here.Replace(blocks[0]), "\n}\n")

	printed := d.run(here.Replace(blocks[0]))
	if !strings.Contains(printed, "WebhookService.PublishEvents") || strings.Count(printed, `"status": "enabled"`) != 2 {
		t.Fatalf("the first steps printed %s", printed)
	}
	if got := r.await("A-17-paid", http.StatusOK); !strings.HasSuffix(got.body, `"data":{"total":1.10}}`) {
		t.Errorf("the receiver got %s", got.body)
	}
	id := regexp.MustCompile(`we_\w+`).FindString(printed)
	s.rpc("UpdateWebhook", `{"id":"`+id+`","webhook":{"timeout":"9s"}}`)
	d.run(define + "\n}\n" + strings.ReplaceAll(blocks[1], "we_…", id) + blocks[2])
	r.awaitDelivered("A-18-paid", "A-19-paid", "A-18-sent")
	if got := s.rpc("GetWebhook", `{"id":"`+id+`"}`); got.Get("description").Str != "Orders" || got.Get("timeout").Exists() {
		t.Errorf("the webhook is %s", got)
	}
}

func TestADeliveryIsFollowedAndRetriedOverGRPC(t *testing.T) {
	s := briskSite(t)
	needs(t, "grpcurl")
	r := s.start().newReceiver()
	id := strings.TrimPrefix(s.register(r), "/v1/webhook_endpoints/")
	s.rpc("DeliverWebhookEvent", `{"event":{"id":"e","type":"a","payload":`+strconv.Quote(fragileData)+`}}`)
	if got := r.await("e", http.StatusOK); got.body != fragileData {
		t.Errorf("the receiver got %s", got.body)
	}
	s.awaitJSON("/v1/events/e", "id", "e")
	delivery := `{"id":` + s.awaitJSON("/v1/events/e/deliveries", "data.0.status", "delivered").Get("data.0.id").Raw + "}"
	if got := s.rpc("GetWebhookDelivery", delivery); got.Get("status").Str != "delivered" || got.Get("attemptCount").Int() != 1 {
		t.Errorf("the delivery is %s", got)
	}
	if got := s.rpc("RetryWebhookDelivery", delivery); got.Get("endpointId").Str != id {
		t.Errorf("the retry is %s", got)
	}
	eventually(t, "a second attempt", func() bool { return len(r.attempts("e")) == 2 })

	r.answerAll(http.StatusTeapot)
	refused := spawn(t, s.grpcurl("UpdateWebhook", `{"id":"`+id+`","webhook":{"url":"`+r.url+`?moved"}}`, "-plaintext"))
	for _, part := range []string{"FailedPrecondition", `"code": "ping_failed"`, `"field": "url"`, `"statusCode": 418`} {
		refused.fail(part)
	}
}

func TestAStreamOverTLSDoesNotHoldUpAStop(t *testing.T) {
	s := newSite(t)
	needs(t, "grpcurl")
	certificate, err := s.authority.Issue("127.0.0.1")
	must(t, err)
	chain, key, err := certs.EncodePEM(certificate)
	must(t, err)
	s.start("--tls-cert", tempFile(t, string(chain)), "--tls-key", tempFile(t, string(key)))

	cmd := s.grpcurl("PublishEvents", "@", "-cacert", tempFile(t, string(s.authority.PEM())))
	messages, err := cmd.StdinPipe()
	must(t, err)
	client := spawn(t, cmd)
	_, err = io.WriteString(messages, `{"events":[{"id":"first","type":"a","data":"1"}]}`+"\n")
	must(t, err)
	client.await(`"first"`)
	if s.stop(); strings.Contains(s.output(), "cutting off") {
		t.Error("the stop waited for the stream")
	}
	must(t, messages.Close())
	client.fail("this replica is stopping")
}
