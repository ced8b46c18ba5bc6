package main

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/internal/testutil/kafkatest"
)

// unsignedToken is what Kafka's built-in OAUTHBEARER validator takes.
func unsignedToken(life time.Duration) string {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	claims := fmt.Sprintf(`{"sub":%q,"exp":%d}`, kafkatest.User, time.Now().Add(life).Unix())
	return encode(`{"alg":"none"}`) + "." + encode(claims) + "."
}

// checkOAuthLogins needs a started broker that allows kafkatest.User, and a site whose endpoint is r.
func checkOAuthLogins(s *site, b *kafkatest.Broker, r *receiver) {
	t := s.t
	var down atomic.Bool
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch _, secret, _ := req.BasicAuth(); {
		case down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case secret != kafkatest.Password || req.FormValue("scope") != "kafka":
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client"}`)
		default:
			fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, unsignedToken(time.Hour))
		}
	}))
	defer tokens.Close()
	login := func(flags ...string) []string {
		return append([]string{"--brokers", b.SASL, "--broker-sasl", "oauthbearer"}, flags...)
	}
	granted := func(secret string) []string {
		return login("--broker-token-url", tokens.URL, "--broker-user", "app", "--broker-password", secret,
			"--broker-token-param", "scope=kafka", "--broker-oauth-extension", "logicalCluster=a")
	}
	spawn(t, s.command(granted("typo")...)).fail(`answered 401 "invalid_client"`)

	down.Store(true)
	waiting := spawn(t, s.command(granted(kafkatest.Password)...))
	waiting.await("--broker-token-url answered 502")
	down.Store(false)
	waiting.await("msg=listening")
	waiting.stop()

	file := tempFile(t, unsignedToken(-time.Hour))
	spawn(t, s.command(login("--broker-token-file", file)...)).fail("token")
	must(t, os.WriteFile(file, []byte(unsignedToken(time.Hour)+"\r\n"), 0o600))
	for id, flags := range map[string][]string{"granted": granted(kafkatest.Password), "file": login("--broker-token-file", file)} {
		s.start(flags...).publish(id)
		r.awaitDelivered(id)
		s.stop()
	}
}

// MSK itself cannot run here. The broker is a stand-in, and AWS's SDK judges the signature.
func TestTheLoginToMSKIsSignedAsAWSSigns(t *testing.T) {
	s := newSite(t)
	certificate, err := s.authority.Issue("127.0.0.1")
	must(t, err)
	broker, err := kfake.NewCluster(
		kfake.NumBrokers(1), kfake.SeedTopics(1, "hooklane.events"), kfake.TLS(&tls.Config{Certificates: []tls.Certificate{certificate}}))
	must(t, err)
	defer broker.Close()
	var login atomic.Pointer[gjson.Result]
	broker.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		switch r := request.(type) {
		case *kmsg.SASLHandshakeRequest:
			return r.ResponseKind(), nil, r.Mechanism == "AWS_MSK_IAM"
		case *kmsg.SASLAuthenticateRequest:
			login.Store(new(gjson.Parse(string(r.SASLAuthBytes))))
			return &kmsg.SASLAuthenticateResponse{Version: r.Version, SASLAuthBytes: []byte(`{"version":"2020_10_22"}`)}, nil, true
		}
		return nil, nil, false
	})

	key := aws.Credentials{AccessKeyID: "ASIAEXAMPLE", SecretAccessKey: "not-a-secret", SessionToken: "a/token=="}
	cmd := hooklane(t, "events", "preview", "--brokers", broker.ListenAddrs()[0], "--broker-sasl", "aws-msk-iam", "--broker-ca-file", s.caFile())
	cmd.Env = append(cmd.Env, "AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE="+os.DevNull, "AWS_PROFILE=", "AWS_REGION=eu-west-1",
		"AWS_ACCESS_KEY_ID="+key.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+key.SecretAccessKey, "AWS_SESSION_TOKEN="+key.SessionToken)
	spawn(t, cmd).succeed()

	sent := login.Load()
	at, err := time.Parse("20060102T150405Z", sent.Get("x-amz-date").Str)
	must(t, err)
	query := url.Values{"Action": {"kafka-cluster:Connect"}, "X-Amz-Expires": {sent.Get("x-amz-expires").Str}}
	request := &http.Request{Method: http.MethodGet, URL: &url.URL{Scheme: "https", Host: "127.0.0.1", Path: "/", RawQuery: query.Encode()}}
	const hashOfNothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	signed, _, err := signer.NewSigner().PresignHTTP(t.Context(), key, request, hashOfNothing, "kafka-cluster", "eu-west-1", at)
	must(t, err)
	if _, want, _ := strings.Cut(signed, "X-Amz-Signature="); sent.Get("x-amz-signature").Str != want {
		t.Errorf("the login was %s, and the SDK signs %s", sent, signed)
	}
}
