package queues

import (
	"crypto/rsa"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/tidwall/gjson"
	"golang.org/x/net/http2"

	"hooklane/internal/model"
	"hooklane/internal/testutil/pubsubtest"

	"hooklane/dataplane/conns"
)

func newTopic(t *testing.T, url string) (model.Destination, *rsa.PublicKey) {
	key, file := pubsubtest.NewKey(t)
	return model.Destination{
		Type: model.DestinationPubSub, ServiceURL: url, Topic: pubsubtest.Topic,
		Credentials: model.Credentials{ID: pubsubtest.Account, KeyID: "key-1", Secret: gjson.Get(file, "private_key").Str},
	}, &key.PublicKey
}

func published(w http.ResponseWriter) {
	_, _ = w.Write(appendField([]byte{0, 0, 0, 0, 3}, responseMessageIDs, "7"))
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
}

func TestAgainstPstest(t *testing.T) {
	server, r := pubsubtest.Start(t), newRig(t, conns.Config{})
	topic, _ := newTopic(t, server.URL)
	first, binary, large := delivery("evt_1", awkward), delivery("evt_2", "\x00\xff"), delivery("evt_3", strings.Repeat("a", 1<<20))
	first.Key, first.Notice = "Zoë's order", "the type is deprecated"
	binary.Key, binary.ContentType = "\xff", "application/avro"
	sent, to := []*model.Delivery{first, binary, large}, r.target(topic)
	for _, d := range sent {
		r.expect(to, d, delivered)
	}
	r.expect(to, delivery("evt_4", strings.Repeat("a", maxPublishBytes)), verdict{fault: model.FaultUnfit, words: "Pub/Sub takes at most"})
	got := server.Messages(t)
	if len(got) != len(sent) {
		t.Fatalf("%d messages were published", len(got))
	}
	for i, key := range []string{first.Key, digest("\xff"), ""} {
		if checkMessage(t, sent[i], got[i].Data, got[i].Attributes); got[i].OrderingKey != key {
			t.Errorf("the ordering key is %q, not %q", got[i].OrderingKey, key)
		}
	}

	if got := r.together(to, keyed("evt_5", "a"), keyed("evt_6", "a")); delivered.check(t, got[0]).Snippet == delivered.check(t, got[1]).Snippet {
		t.Errorf("two messages have the receipt %q", got[0].Snippet)
	}

	topic.Topic = pubsubtest.Throttled
	if got := r.expect(r.target(topic), first, verdict{status: http.StatusTooManyRequests}); !strings.Contains(got.Snippet, "100% of the quota") {
		t.Errorf("got %+v", got)
	}
	topic.Topic = pubsubtest.Topic + "-not"
	r.expect(r.target(topic), first, verdict{status: http.StatusNotFound, words: "does not exist"})
}

// pstest has no TLS and checks no token, so this does.
func TestTheServiceAccountSignsItsOwnToken(t *testing.T) {
	r := newRig(t, conns.Config{})
	tokens := make(chan string, 2)
	url, _ := r.serve(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		if tokens <- strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "); len(tokens) == 1 {
			published(w)
			return
		}
		w.Header().Set("Grpc-Status", "16")
		w.Header().Set("Grpc-Message", "not "+req.Header.Get("Authorization"))
	})
	topic, key := newTopic(t, url)
	to := r.target(topic)
	r.expect(to, delivery("evt_1", "{}"), delivered)
	refusal := r.expect(to, delivery("evt_2", "{}"), verdict{status: http.StatusUnauthorized, words: "service account's key"})

	signed := <-tokens
	token := must(jwt.ParseSigned(signed, []jose.SignatureAlgorithm{jose.RS256}))
	var claims jwt.Claims
	err := errors.Join(token.Claims(key, &claims), claims.Validate(jwt.Expected{
		Issuer: pubsubtest.Account, Subject: pubsubtest.Account, AnyAudience: jwt.Audience{"https://pubsub.googleapis.com/"},
	}))
	if err != nil || token.Headers[0].KeyID != "key-1" || claims.IssuedAt == nil || claims.Expiry == nil {
		t.Errorf("the token has %+v and %+v: %v", token.Headers, claims, err)
	}
	if refusal.Snippet != "gRPC status 16: not Bearer ********" || <-tokens != signed || r.accepted.Load() != 1 {
		t.Errorf("over %d connections, got %+v", r.accepted.Load(), refusal)
	}
}

func TestAStreamThatIsReset(t *testing.T) {
	r := newRig(t, conns.Config{})
	for code, want := range map[http2.ErrCode]verdict{
		http2.ErrCodeEnhanceYourCalm: {status: http.StatusTooManyRequests}, http2.ErrCodeRefusedStream: {status: http.StatusServiceUnavailable},
		http2.ErrCodeInternal: {status: http.StatusServiceUnavailable}, http2.ErrCodeProtocol: {fault: model.FaultProtocol},
	} {
		topic, _ := newTopic(t, "http://"+r.listen(func(conn net.Conn) {
			_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
			frames := http2.NewFramer(conn, conn)
			_ = frames.WriteSettings()
			for frame, err := frames.ReadFrame(); err == nil; frame, err = frames.ReadFrame() {
				if frame.Header().Type == http2.FrameHeaders {
					_ = frames.WriteRSTStream(frame.Header().StreamID, code)
				}
			}
		}))
		r.expect(r.target(topic), delivery("evt_1", "{}"), want)
	}
}

func TestAWebServerIsNotPubSub(t *testing.T) {
	r := newRig(t, conns.Config{})
	url, _ := r.serve(func(http.ResponseWriter, *http.Request) {})
	topic, _ := newTopic(t, url)
	r.expect(r.target(topic), delivery("evt_1", "{}"), verdict{fault: model.FaultProtocol, words: "gRPC"})
}
