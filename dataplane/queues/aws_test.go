package queues

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
	"hooklane/internal/testutil/awstest"

	"hooklane/dataplane/conns"
)

var awsKey = model.Credentials{ID: awstest.AccessKeyID, Secret: awstest.SecretAccessKey}

func queueAt(url string) model.Destination {
	return model.Destination{Type: model.DestinationSQS, QueueURL: url, Region: awstest.Region, Credentials: awsKey}
}

func busAt(url string) model.Destination {
	return model.Destination{Type: model.DestinationEventBridge, ServiceURL: url, Region: awstest.Region, EventBus: "shop", Source: "com.example", Credentials: awsKey}
}

func TestAgainstMoto(t *testing.T) {
	moto := awstest.Start(t)

	t.Run("a queue gets the bytes and the headers", func(t *testing.T) {
		r, queue, d := newRig(t, conns.Config{}), moto.Queue(t, "plain"), delivery("evt_1", awkward)
		d.Notice, d.Key = "the type is deprecated", "order-1"
		if got := r.expect(r.target(queueAt(queue)), d, delivered); !strings.HasPrefix(got.Snippet, "MessageId ") || got.EgressIP.String() != "127.0.0.1" {
			t.Errorf("got %+v", got)
		}
		m := moto.Take(t, queue, 1)[0]
		checkMessage(t, d, []byte(m.Body), m.Headers())
		if group := m.Attributes["MessageGroupId"]; group != "" {
			t.Errorf("a standard queue got the group %q", group)
		}
		r.expect(r.target(queueAt(queue+"-not")), d, verdict{status: http.StatusNotFound, words: "does not exist"})
	})

	t.Run("a FIFO queue groups by key, drops a retry and takes a replay", func(t *testing.T) {
		r, queue := newRig(t, conns.Config{}), moto.Queue(t, "orders.fifo")
		replay := keyed("evt_1", "order-1")
		replay.Origin, replay.Made = model.OriginReplay, 1
		for _, d := range []*model.Delivery{keyed("evt_1", "order-1"), keyed("evt_1", "order-1"), replay, keyed("evt_2", ""), keyed("evt_3", "Zoë's order")} {
			r.expect(r.target(queueAt(queue)), d, delivered)
		}
		var groups []string
		for _, m := range moto.Take(t, queue, 4) {
			groups = append(groups, m.Attributes["MessageGroupId"])
		}
		if got, want := strings.Join(groups, " "), "order-1 order-1 evt_2 "+digest("Zoë's order"); got != want {
			t.Errorf("the groups are %s, not %s", got, want)
		}
	})

	t.Run("a queue's own size limit is final", func(t *testing.T) {
		r, queue := newRig(t, conns.Config{}), moto.Queue(t, "small")
		moto.Call(t, awstest.SQS, "SetQueueAttributes", map[string]any{"QueueUrl": queue, "Attributes": map[string]string{"MaximumMessageSize": "1024"}}, nil)
		r.expect(r.target(queueAt(queue)), delivery("evt_1", strings.Repeat("a", 2000)), verdict{fault: model.FaultUnfit, words: "raise its maximum size"})
	})

	t.Run("a batch loses only what the queue cannot take", func(t *testing.T) {
		r, queue := newRig(t, conns.Config{}), moto.Queue(t, "batched")
		moto.Call(t, awstest.SQS, "SetQueueAttributes", map[string]any{"QueueUrl": queue, "Attributes": map[string]string{"MaximumMessageSize": "1024"}}, nil)
		first, last := delivery("evt_1", awkward), delivery("evt_4", "{}")
		got := r.together(r.target(queueAt(queue)), first, delivery("evt_2", "\x00"), delivery("evt_3", strings.Repeat("a", 2000)), last)
		for i, want := range []verdict{delivered, {fault: model.FaultUnfit}, {fault: model.FaultUnfit, words: "maximum size"}, delivered} {
			want.check(t, got[i])
		}
		for _, m := range moto.Take(t, queue, 2) {
			checkMessage(t, map[string]*model.Delivery{"evt_1": first, "evt_4": last}[m.Headers()["webhook-id"]], []byte(m.Body), m.Headers())
		}
	})

	t.Run("a bus routes by source and type", func(t *testing.T) {
		r, queue := newRig(t, conns.Config{}), moto.Bus(t, "shop", `{"source":["com.example"],"detail-type":["order.paid"]}`)
		r.expect(r.target(busAt(moto.URL)), delivery("evt_1", `{"id":"evt_1","data":{"a":"é <b>"}}`), delivered)
		if got := moto.Take(t, queue, 1)[0].Body; gjson.Get(got, "detail.data.a").Str != "é <b>" {
			t.Errorf("the rule's target got %s", got)
		}
	})
}

func TestWhatAWSCannotTakeIsNotSent(t *testing.T) {
	r := newRig(t, conns.Config{})
	url, _ := r.serve(http.NotFound)
	queue, bus := r.target(queueAt(url+"/1/q")), r.target(busAt(url))
	for _, c := range []struct {
		to          *Target
		body, words string
	}{
		{queue, "", "is empty"}, {queue, "caf\xe9", "not UTF-8"}, {queue, "a\x00", "U+0000 at byte 1"}, {queue, "\"\uffff\"", "U+FFFF"},
		{queue, strings.Repeat("a", maxSQSBytes-10), "SQS takes at most 1048576"}, // the attributes count
		{bus, "", "JSON object"}, {bus, " [1]", "JSON object"}, {bus, "{", "JSON object"}, {bus, "{\"caf\xe9\":1}", "JSON object"},
		{bus, `{"a":"` + strings.Repeat("a", 1<<20-10) + `"}`, "EventBridge takes at most"},
	} {
		r.expect(c.to, delivery("evt_1", c.body), verdict{fault: model.FaultUnfit, words: c.words})
	}
	if n := r.accepted.Load(); n != 0 {
		t.Errorf("%d connections were made", n)
	}
}

func TestAnswersOfAWS(t *testing.T) {
	const token = "IQoJb3JpZ2luX2Vj/token+"
	failed := func(code string) string { return `{"__type":"com.amazonaws.sqs#` + code + `","message":"why"}` }
	entry := func(code string) string {
		return `{"FailedEntryCount":1,"Entries":[{"ErrorCode":"` + code + `","ErrorMessage":"why"}]}`
	}
	slowDown, garbled := verdict{status: 429, words: "throttled"}, verdict{fault: model.FaultProtocol, words: "protocol of AWS"}
	for _, c := range []struct {
		at     func(string) model.Destination
		status int
		body   string
		want   verdict
		wait   time.Duration
	}{
		{queueAt, 400, failed("RequestThrottled"), slowDown, 7 * time.Second},
		{queueAt, 403, failed("ThrottlingException"), slowDown, 7 * time.Second},
		{queueAt, 400, failed("KmsThrottled"), slowDown, 7 * time.Second},
		{queueAt, 429, "<html>", slowDown, 7 * time.Second},
		{queueAt, 503, failed("ServiceUnavailable"), verdict{status: 503}, 7 * time.Second},
		{queueAt, 400, failed("InvalidMessageContents"), verdict{fault: model.FaultUnfit}, 0},
		{queueAt, 400, failed("InvalidParameterValue"), verdict{status: 400}, 0},
		{queueAt, 400, failed("AccessDeniedException"), verdict{status: 403, words: "sqs:SendMessage"}, 0},
		{queueAt, 403, `{"__type":"InvalidSignatureException","message":"x-amz-security-token:` + strings.ReplaceAll(token, "/", `\/`) + `"}`, verdict{status: 401}, 0},
		{queueAt, 200, `{"Failed":[{"Id":"0","Code":"RequestThrottled","SenderFault":true}]}`, slowDown, 0},
		{queueAt, 200, `{"Failed":[{"Id":"0","Code":"InternalError"}]}`, verdict{status: 500}, 0},
		{queueAt, 200, `{"Successful":[{"Id":"1","MessageId":"1"}]}`, garbled, 0},
		{queueAt, 307, "", verdict{status: 307}, 0},
		{queueAt, 200, "<html>", garbled, 0},
		{queueAt, 500, strings.Repeat("\xff\x00", 1<<20), verdict{status: 500}, 0},
		{busAt, 200, entry("ThrottlingException"), slowDown, 0},
		{busAt, 200, entry("InternalFailure"), verdict{status: 500}, 0},
		{busAt, 200, entry("NotAuthorizedForSourceException"), verdict{status: 403}, 0},
		{busAt, 200, entry("MalformedDetail"), verdict{fault: model.FaultUnfit}, 0},
		{busAt, 200, `{"FailedEntryCount":1,"Entries":[{"EventId":"1"}]}`, garbled, 0},
		{busAt, 200, `{"FailedEntryCount":0,"Entries":[]}`, garbled, 0},
	} {
		t.Run(fmt.Sprintf("%d %.70q", c.status, c.body), func(t *testing.T) {
			r := newRig(t, conns.Config{})
			url, _ := r.serve(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", "7")
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body)
			})
			d := c.at(url)
			d.Credentials.SessionToken = token
			got := r.expect(r.target(d), delivery("evt_1", "{}"), c.want)
			if got.RetryAfter != c.wait || strings.Contains(got.Snippet, "IQoJ") || got.Snippet != conns.Text(got.Snippet) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

// Moto checks no signature, so this does, from what arrives.
func TestRequestsAreSignedWithTheDestinationsKeyAlone(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "AKIAOFTHEHOST")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "the host's")
	t.Setenv("AWS_SESSION_TOKEN", "the host's")
	form := regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=` + awsKey.ID + `/(\d+/us-east-1/sqs/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`)
	r := newRig(t, conns.Config{})
	url, _ := r.serve(func(w http.ResponseWriter, req *http.Request) {
		parts := form.FindStringSubmatch(req.Header.Get("Authorization"))
		if parts == nil || req.Header.Get("X-Amz-Security-Token") != "" {
			t.Errorf("got %v", req.Header)
			return
		}
		req.Header.Set("Host", req.Host)
		var signed strings.Builder
		for name := range strings.SplitSeq(parts[2], ";") {
			signed.WriteString(name + ":" + req.Header.Get(name) + "\n")
		}
		request := fmt.Appendf(nil, "POST\n%s\n\n%s\n%s\n%x", req.URL.Path, &signed, parts[2], sha256.Sum256(must(io.ReadAll(req.Body))))
		key := []byte("AWS4" + awsKey.Secret)
		for _, text := range append(strings.Split(parts[1], "/"), fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", req.Header.Get("X-Amz-Date"), parts[1], sha256.Sum256(request))) {
			mac := hmac.New(sha256.New, key)
			mac.Write([]byte(text))
			key = mac.Sum(nil)
		}
		if fmt.Sprintf("%x", key) == parts[3] {
			_, _ = io.WriteString(w, `{"Successful":[{"Id":"0","MessageId":"1"}]}`)
		}
	})
	r.expect(r.target(queueAt(url+"/1/q")), delivery("evt_1", awkward), delivered)
}

func TestAnEventTypeThatIsDeniedFailsNoOther(t *testing.T) {
	r := newRig(t, conns.Config{})
	url, _ := r.serve(func(w http.ResponseWriter, req *http.Request) {
		if body, _ := io.ReadAll(req.Body); strings.Contains(string(body), "secret.made") {
			http.Error(w, `{"__type":"AccessDeniedException"}`, http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, `{"Entries":[{"EventId":"1"}]}`)
	})
	denied := delivery("evt_2", "{}")
	denied.EventType = "secret.made"
	got := r.together(r.target(busAt(url)), delivery("evt_1", "{}"), denied)
	delivered.check(t, got[0])
	verdict{status: http.StatusForbidden}.check(t, got[1])
}

func TestOnlyTheFirstMessageOfARequestReportsItsFaultAsNew(t *testing.T) {
	r := newRig(t, conns.Config{})
	url, _ := r.serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	got := r.together(r.target(busAt(url)), delivery("evt_1", "{}"), delivery("evt_2", "{}"))
	if got[0].Fault == "" || got[0].Shared || !got[1].Shared {
		t.Errorf("got %+v", got)
	}
}
