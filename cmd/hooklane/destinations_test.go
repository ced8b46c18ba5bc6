package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/net/http2"

	"hooklane/internal/stream/streamtest"
	"hooklane/internal/testutil/awstest"
	"hooklane/internal/testutil/kafkatest"
	"hooklane/internal/testutil/pubsubtest"
)

const awsCredentials = `"region":"` + awstest.Region + `","credentials":{"access_key_id":"` + awstest.AccessKeyID + `","secret_access_key":"` + awstest.SecretAccessKey + `"}`

func sqsAt(queueURL string) string {
	return fmt.Sprintf(`{"type":"sqs","queue_url":%q,%s}`, queueURL, awsCredentials)
}

// queueEndpoint is an endpoint with a destination.
type queueEndpoint struct {
	site         *site
	path, secret string // path is in the API
}

// registerQueue creates an endpoint, which its ping must enable. more is further fields, each after a comma.
func (s *site) registerQueue(destination, more string) queueEndpoint {
	s.t.Helper()
	created := s.post(http.StatusCreated, "/v1/webhook_endpoints", `{"destination":`+destination+more+`}`)
	if created.Get("status").Str != "enabled" {
		s.t.Fatalf("created %s", created)
	}
	return queueEndpoint{s, "/v1/webhook_endpoints/" + created.Get("id").Str, created.Get("secret").Str}
}

// verify fails the test unless the official library verifies a message.
func (q queueEndpoint) verify(body string, attributes map[string]string) webhook {
	q.site.t.Helper()
	header := http.Header{}
	for name, value := range attributes {
		header.Set(name, value)
	}
	verifier, err := webhooks.NewWebhook(q.secret)
	must(q.site.t, err)
	must(q.site.t, verifier.Verify([]byte(body), header))
	return webhook{id: header.Get("webhook-id"), attempt: header.Get("webhook-attempt"), contentType: header.Get("Content-Type"), body: body}
}

// sqsEndpoint is an endpoint whose destination is a queue in moto.
type sqsEndpoint struct {
	queueEndpoint
	moto *awstest.Server
	url  string
}

// registerSQS makes a queue and its endpoint, and takes the ping off the queue. The site needs --allow-http.
func (s *site) registerSQS(moto *awstest.Server, name, more string) sqsEndpoint {
	s.t.Helper()
	url := moto.Queue(s.t, name)
	q := sqsEndpoint{s.registerQueue(sqsAt(url), more), moto, url}
	q.next()
	return q
}

// next waits for the queue's next message, and verifies it.
func (q sqsEndpoint) next() webhook {
	q.site.t.Helper()
	m := q.moto.Take(q.site.t, q.url, 1)[0]
	return q.verify(m.Body, m.Headers())
}

// publishKeyed returns the body that the event must arrive as.
func (s *site) publishKeyed(id, key string) string {
	s.t.Helper()
	body := envelope(id, "order.paid", fragileData)
	s.post(http.StatusAccepted, "/v1/events", `{"ordering_key":"`+key+`",`+body[1:])
	return body
}

func TestEventsReachAWS(t *testing.T) {
	s := briskSite(t, "--allow-http", "--log-level", "debug")
	moto := awstest.Start(t)
	s.start()
	plain, fifo := s.registerSQS(moto, "plain", ""), s.registerSQS(moto, "orders.fifo", `,"ordering":"key"`)
	ruled := moto.Bus(t, "shop", `{"source":["hooklane"],"detail-type":["order.paid"]}`)
	s.registerQueue(fmt.Sprintf(`{"type":"eventbridge","event_bus":"shop","service_url":%q,%s}`, moto.URL, awsCredentials), "")

	body := s.publishKeyed("evt_1", "order-17")
	if got := plain.next(); got != (webhook{id: "evt_1", attempt: "1", contentType: "application/json", body: body}) {
		t.Errorf("the queue got %+v", got)
	}
	if got := moto.Take(t, fifo.url, 1)[0]; got.Body != body || got.Attributes["MessageGroupId"] != "order-17" {
		t.Errorf("the FIFO queue got %+v", got)
	}
	if got := moto.Take(t, ruled, 1)[0].Body; gjson.Get(got, "detail.id").Str != "evt_1" {
		t.Errorf("the bus's rule got %s", got)
	}
	s.awaitJSON(fifo.path+"/deliveries", "data.0.status", "delivered")
	s.awaitJSON("/v1/events/evt_1", "id", "evt_1")
	s.post(http.StatusAccepted, fifo.path+"/replay", `{"from":"2020-01-01","only_failed":false}`)
	if got := moto.Take(t, fifo.url, 1)[0]; got.Body != body || got.Headers()["webhook-attempt"] != "2" || got.Attributes["MessageGroupId"] != "order-17" {
		t.Errorf("the replay gave %+v", got)
	}
	s.publishKeyed("evt_2", "")
	if got := moto.Take(t, fifo.url, 1)[0]; got.Attributes["MessageGroupId"] != testTenant {
		t.Errorf("with no key, the FIFO queue got %+v", got)
	}

	// Enough to make the endpoint fail, if they counted.
	for _, id := range eventIDs(6) {
		s.post(http.StatusAccepted, "/v1/events", fmt.Sprintf(`{"id":"odd_%s","type":"odd","endpoint":%q,"data":"%c"}`, id, path.Base(plain.path), 0xFFFF))
	}
	s.awaitMetric(`hooklane_dead_letters_total{reason="unfit"}`, 6)
	last := s.awaitJSON(plain.path+"/attempts?status=failed", "data.#", "6").Get("data.0")
	if last.Get("error").Str != "unfit" || !strings.Contains(last.Get("message").Str, "U+FFFF") || last.Get("next_attempt_at").Type != gjson.Null {
		t.Errorf("the attempt is %s", last)
	}
	s.awaitMetric(`hooklane_lanes{health="healthy"}`, 3)

	g, page := s.enterPortal(s.portalLink(`{}`)), "/endpoints/"+path.Base(plain.path)
	shown := g.expect(http.StatusOK, page) + g.expect(http.StatusOK, page+"/settings", "description=edited&events=*&signature=standard&ordering=none&payload=full")
	if form := g.expect(http.StatusOK, page+"/settings"); !strings.Contains(form, plain.url) || strings.Contains(form, `name="url"`) || !strings.Contains(shown, "The queue cannot take") {
		t.Errorf("the portal shows %s\n%s", shown, form)
	}
	s.awaitField(plain.path, "description", "edited")
	s.says(`succeeded +200`, "endpoints", "test", path.Base(plain.path))
	s.says(`eventbridge://us-east-1/shop`, "endpoints", "list")
	s.says(`(?s)destination.type +sqs.*status +enabled`, "endpoints", "create", "destination:@"+tempFile(t, sqsAt(plain.url)), "events=none")
	if shown += s.export() + s.get(s.api+"/v1/audit_log") + s.get(s.ops+"/metrics") + s.output(); strings.Contains(shown, awstest.SecretAccessKey) || strings.Contains(shown, awstest.AccessKeyID) {
		t.Error("the access key is shown")
	}
	s.stop()
}

func TestEventsReachPubSubThroughAProxy(t *testing.T) {
	s := briskSite(t, "--allow-http")
	server := pubsubtest.Start(t)
	_, key := pubsubtest.NewKey(t)
	_, proxy := s.startProxy("--proxy-user", "node:pw", "--egress-ip", "127.0.0.1=203.0.113.7")
	s.start("--egress-proxy", "http://node:pw@"+proxy)
	q := s.registerQueue(fmt.Sprintf(`{"type":"pubsub","topic":%q,"service_url":%q,"credentials":{"service_account_key":%s}}`, pubsubtest.Topic, server.URL, key), "")
	body := s.publishKeyed("evt_1", "order-17")
	s.awaitJSON("/v1/events/evt_1/attempts", `data.#(status=="succeeded").egress_ip`, "203.0.113.7") // as only the proxy can say
	if got := server.Messages(t)[1]; q.verify(string(got.Data), got.Attributes).body != body || got.OrderingKey != "order-17" {
		t.Errorf("the topic got %+v", got)
	}
}

// newTopic returns a client that reads a new topic on the tests' brokers, and a destination for it.
func newTopic(t *testing.T) (*kgo.Client, string) {
	topic := streamtest.Prefix(t) + "orders"
	client, err := kgo.NewClient(kgo.SeedBrokers(streamtest.Brokers(t)...), kgo.ConsumeTopics(topic))
	must(t, err)
	t.Cleanup(client.Close)
	_, err = kadm.NewClient(client).CreateTopic(t.Context(), 3, -1, nil, topic)
	must(t, err)
	for key := range 12 { // which waits until the partitions have leaders
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: fmt.Append(nil, key)}).FirstErr())
	}
	return client, fmt.Sprintf(`{"type":"kafka","brokers":[%q],"topic":%q,"tls":false}`, streamtest.Brokers(t)[0], topic)
}

func TestEventsReachKafkaInOrder(t *testing.T) {
	s := briskSite(t, "--allow-http")
	client, destination := newTopic(t)
	q := s.start().registerQueue(destination, `,"ordering":"key"`)
	var want []string
	for _, id := range eventIDs(20) {
		want = append(want, s.publishKeyed(id, "order-17"))
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for len(want) > 0 {
		fetched := client.PollFetches(ctx)
		must(t, fetched.Err0())
		for record := range fetched.RecordsAll() {
			if string(record.Key) != "order-17" {
				continue
			}
			headers := map[string]string{}
			for _, h := range record.Headers {
				headers[h.Key] = string(h.Value)
			}
			if got := q.verify(string(record.Value), headers); got.body != want[0] {
				t.Fatalf("got %+v, want %s", got, want[0])
			}
			want = want[1:]
		}
	}
}

// A queue and a web server are throttled side by side, and must be treated alike.
func TestAThrottledQueueBacksOffLikeA429(t *testing.T) {
	s := briskSite(t, "--allow-http").start()
	var throttled atomic.Bool
	var attempts atomic.Int32
	allInFlight := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Retry-After", "3600")
		if throttled.Load() { // a lane waits after its first such answer, so all must be in flight by then
			body, _ := io.ReadAll(req.Body)
			if attempts.Add(int32(max(1, bytes.Count(body, []byte(`"MessageBody"`))))) == 2*4 {
				close(allInFlight)
			}
			select {
			case <-allInFlight:
			case <-req.Context().Done():
			}
		}
		switch {
		case !throttled.Load():
			_, _ = io.WriteString(w, `{"Successful":[{"Id":"0","MessageId":"1"}]}`)
		case req.URL.Path == "/web":
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			http.Error(w, `{"__type":"com.amazonaws.sqs#RequestThrottled","message":"Rate exceeded"}`, http.StatusBadRequest)
		}
	}))
	t.Cleanup(server.Close)
	const final4xx = `,"retry":{"on_4xx":false}` // under which the 400 that SQS says would be the end
	queue := s.registerQueue(sqsAt(server.URL+"/1/orders"), final4xx).path
	web := "/v1/webhook_endpoints/" + s.post(http.StatusCreated, "/v1/webhook_endpoints", `{"url":"`+server.URL+`/web"`+final4xx+`}`).Get("id").Str

	throttled.Store(true)
	s.publish(eventIDs(4)...) // too few to make them fail, which would bring probes
	for _, endpoint := range []string{web, queue} {
		for _, a := range s.awaitJSON(endpoint+"/attempts?status=failed", "data.#", "4").Get("data").Array() {
			if wait := a.Get("next_attempt_at").Time().Sub(a.Get("started_at").Time()); a.Get("status_code").Int() != http.StatusTooManyRequests || wait.Round(10*time.Minute) != time.Hour {
				t.Errorf("an attempt is %s", a)
			}
		}
	}
	s.publish("evt_fifth")
	s.awaitMetric(`hooklane_lanes{health="healthy"}`, 0)
	s.awaitMetric("hooklane_dead_letters_total", 0)
}

// net/http writes a line to the standard logger for each HTTP/2 frame of a type that it does not know.
func TestAQueueCannotFillTheLog(t *testing.T) {
	s := briskSite(t, "--allow-http").start()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			frames := http2.NewFramer(conn, nil)
			for err = frames.WriteSettings(); err == nil; {
				err = frames.WriteRawFrame(0xEE, 0, 0, nil)
			}
		}
	}()
	_, key := pubsubtest.NewKey(t)
	created := s.post(http.StatusCreated, "/v1/webhook_endpoints",
		fmt.Sprintf(`{"destination":{"type":"pubsub","topic":%q,"service_url":"http://%s","credentials":{"service_account_key":%s}}}`, pubsubtest.Topic, listener.Addr(), key))
	s.stop()
	if lines := strings.Count(s.output(), "\n"); lines > 100 || !strings.Contains(created.Get("ping.message").Str, "too long an answer") {
		t.Errorf("the log has %d lines after %s", lines, created.Get("ping"))
	}
}

func TestTheCLITakesADestinationFieldByField(t *testing.T) {
	s := briskSite(t, "--allow-http")
	queue := awstest.Start(t).Queue(t, "orders")
	s.start().says(`(?s)destination.type +sqs.*status +enabled`, "endpoints", "create", "destination.type=sqs", "destination.queue-url="+queue, "destination.region="+awstest.Region,
		"destination.credentials.access_key_id="+awstest.AccessKeyID, "Destination.Credentials.Secret-Access-Key@"+tempFile(t, awstest.SecretAccessKey+"\n"))
	s.cli("endpoints", "create", "destination.credentials=", "destination.credentials.username=u").fail("given twice")
	s.says(`headers.X.Shop +\*`, "endpoints", "create", s.ops+"/health", "headers.X.Shop=a") // a header's name may have a dot
}

func TestAQueueAtAForbiddenAddressIsBlocked(t *testing.T) {
	s := briskSite(t, "--allow-http")
	inside := fmt.Sprint("inside.example:", s.forbiddenPort())
	_, key := pubsubtest.NewKey(t)
	const kafka = `{"type":"kafka","brokers":[%q],"topic":"orders","tls":false}`
	destinations := []string{
		sqsAt("https://" + inside + "/1/orders"),
		`{"type":"eventbridge","service_url":"https://` + inside + `",` + awsCredentials + `}`,
		`{"type":"pubsub","topic":"` + pubsubtest.Topic + `","service_url":"https://` + inside + `","credentials":{"service_account_key":` + key + `}}`,
		fmt.Sprintf(kafka, inside),
		fmt.Sprintf(kafka, kafkatest.Play(t, func(kmsg.Key) kmsg.Response { return kafkatest.LedBy(inside) })), // which is allowed, but names a leader that is not
	}
	s.start()
	for _, destination := range destinations {
		pending := s.post(http.StatusCreated, "/v1/webhook_endpoints", `{"destination":`+destination+`}`)
		if got := pending.Get("[status,ping.error,ping.message]").Raw; got != `["pending","blocked","destination not allowed"]` {
			t.Errorf("%s gave %s", destination, pending)
		}
		s.post(http.StatusOK, "/v1/webhook_endpoints/"+pending.Get("id").Str+"/enable", `{"verify":false}`)
	}
	s.publish("evt_1")
	s.awaitMetric(`hooklane_dead_letters_total{reason="blocked"}`, float64(len(destinations)))
	s.stop()
}
