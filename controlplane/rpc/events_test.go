package rpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	pb "hooklane/controlplane/rpc/hooklane/v1"
	"hooklane/controlplane/service"
	"hooklane/internal/event"
	"hooklane/internal/stream"
)

func TestAnEventKeepsItsBytes(t *testing.T) {
	f := newFixture(t)
	const (
		data   = "{\"z\": 9007199254740993,\n\"p\":1.10,\"a\":\"R&D <b>\",\"b\":\"\\u00e9é\\/\\ud800\",\"z\":1e400}"
		parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	)
	c := f.admin().with("Traceparent", parent)
	must(t, errorOf(c.deliver(&pb.Event{Id: "e", Type: "a", CreatedAt: "2026-11-02T09:15:00.10+01:00", Data: data, ResourceId: `<"é">`, Version: "7.0"})))
	got := f.stored()[0]
	want := `{"id":"e","type":"a","created_at":"2026-11-02T09:15:00.10+01:00","resource_id":"<\"é\">","data":` + data + `,"version":7.0}`
	if string(got.Key) != "m_1" || string(got.Value) != want || !slices.ContainsFunc(got.Headers, func(h stream.Header) bool { return string(h.Value) == parent }) {
		t.Errorf("stored %q under %q, with %q", got.Value, got.Key, got.Headers)
	}
}

func TestABadEventIsRefused(t *testing.T) {
	f := newFixture(t)
	c := f.admin()
	for _, data := range []string{"", " ", "plain", `1,"endpoint":"we_1"`, `1},{"type":"b","data":2`} {
		expectRefusal(t, errorOf(c.deliver(&pb.Event{Type: "a", Data: data})), connect.CodeInvalidArgument, event.CodeInvalid, "data")
	}
	expectRefusal(t, errorOf(c.deliver(nil)), connect.CodeInvalidArgument, event.CodeInvalid, "type")
	expectRefusal(t, errorOf(c.deliver(&pb.Event{Tenant: "m_2", Type: "a", Data: "1"})), connect.CodeInvalidArgument, "tenant_mismatch", "tenant")
	for _, size := range []int{f.MaxEventBytes, maxEventsBytes} {
		expectRefusal(t, errorOf(c.deliver(&pb.Event{Type: "a", Data: strings.Repeat("1", size)})), connect.CodeResourceExhausted, event.CodeTooLarge, "")
	}
	f.expectStored("")
}

func TestAStreamStopsAtItsFirstRefusal(t *testing.T) {
	f := newFixture(t)
	p := f.admin().open()
	p.send("a", "b")
	p.send("c")
	p.send(append([]string{"d"}, slices.Repeat([]string{"not an id"}, event.MaxBatchEvents-1)...)...)
	p.send("e")
	p.expect(t, "a", "b")
	p.expect(t, "c")
	faults := expectRefusal(t, errorOf(p.Receive()), connect.CodeInvalidArgument, event.CodeInvalid, "events[1]").Events
	if len(faults) != maxEventFaults || faults[0].GetIndex() != 1 || faults[0].Field != "id" {
		t.Errorf("the faults are %v", faults)
	}

	p = f.admin().open()
	_ = p.Send(&pb.PublishEventsRequest{Events: []*pb.Event{{Type: "a", Data: "1"}, {Type: "a", Data: "{"}}})
	expectRefusal(t, errorOf(p.Receive()), connect.CodeInvalidArgument, event.CodeInvalid, "events[1]")
	p = f.admin().open()
	p.send(make([]string, event.MaxBatchEvents+1)...)
	expectRefusal(t, errorOf(p.Receive()), connect.CodeResourceExhausted, event.CodeTooLarge, "events")

	p = f.admin().open()
	p.send("f")
	must(t, p.CloseRequest())
	if p.expect(t, "f"); !errors.Is(errorOf(p.Receive()), io.EOF) {
		t.Error("the stream did not end well")
	}
	f.expectStored("a b c f")
	f.awaitHeld(func(bytes float64) bool { return bytes == 0 })
}

func TestEventsAreCountedBeforeTheyAreDecoded(t *testing.T) {
	n := event.MaxBatchEvents + 1
	if got := countJSON([]byte(`{"\u0065vents":[` + strings.Repeat("{},", n-1) + `{}]}`)); got != n {
		t.Errorf("counted %d in JSON", got)
	}
}

func TestAStreamAnswersOnlyWhatIsStored(t *testing.T) {
	f := newFixture(t)
	p := f.admin().open()
	p.send("a")
	p.expect(t, "a")
	f.beforeWrite.Store(new(func() error { return errors.New("broker down") }))
	p.send("b")
	expectRefusal(t, errorOf(p.Receive()), connect.CodeUnavailable, "unavailable", "")
}

func TestEachBatchIsAuthorizedAndRateLimited(t *testing.T) {
	f := newFixture(t, func(cfg *service.Config, _ *http.Server) { cfg.Limits = service.Limits{Publishes: 2, Burst: 2} })
	c, _ := f.newKey("m_1", `"event:write"`)
	p := c.open()
	p.send("a", "b", "c", "d", "e")
	p.expect(t, "a", "b", "c", "d", "e")
	p.send("f")
	expectRefusal(t, errorOf(p.Receive()), connect.CodeResourceExhausted, "rate_limited", "")

	c, key := f.newKey("m_2", `"event:write"`)
	p = c.open()
	p.send("a")
	p.expect(t, "a")
	f.as(adminKey).rest(http.MethodDelete, key, "")
	p.send("b")
	expectRefusal(t, errorOf(p.Receive()), connect.CodeUnauthenticated, "unauthorized", "")
	expectRefusal(t, errorOf(c.open().Receive()), connect.CodeUnauthenticated, "unauthorized", "") // with nothing sent
}

func TestEachBatchHasItsOwnIdempotencyKey(t *testing.T) {
	c := newFixture(t).admin()
	p := c.open()
	var ids []string
	for _, key := range []string{"k", "k", "other", "", ""} {
		must(t, p.Send(&pb.PublishEventsRequest{Events: []*pb.Event{{Type: "a", Data: "1"}}, IdempotencyKey: key}))
		answer, err := p.Receive()
		must(t, err)
		ids = append(ids, answer.Ids...)
	}
	if ids[0] != ids[1] || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 4 {
		t.Errorf("the ids are %q", ids)
	}
	expectRefusal(t, errorOf(c.with("X-Idempotency-Key", "k").open().Receive()), connect.CodeInvalidArgument, "request_invalid", "Idempotency-Key")
}

func TestDrainingAnswersTheBatchInHand(t *testing.T) {
	f := newFixture(t)
	idle, busy := f.admin().open(), f.admin().open()
	idle.send("a")
	idle.expect(t, "a")
	drain := func() error { f.server.Drain(); return nil } //nolint:unparam // the hook's type
	f.beforeWrite.Store(&drain)
	busy.send("b")
	busy.send("c")
	busy.expect(t, "b")
	for _, p := range []publisher{idle, busy, f.admin().open()} {
		expectRefusal(t, errorOf(p.Receive()), connect.CodeUnavailable, "unavailable", "")
	}
	f.expectStored("a b")
}

func TestAStreamOutlivesTheServersTimeouts(t *testing.T) {
	f := newFixture(t, func(_ *service.Config, s *http.Server) { s.ReadTimeout, s.WriteTimeout = 3*time.Second, 3*time.Second })
	p := f.admin().open()
	p.send("a")
	p.expect(t, "a")

	// A later request that sends nothing shows when the timeouts have passed.
	never, unblock := io.Pipe()
	defer unblock.Close()
	if resp, err := f.admin().with("Content-Type", "application/grpc").request(http.MethodPost, path("GetWebhook"), never); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
	p.send("b")
	p.expect(t, "b")
}

// announce starts a gRPC message of some size, sends no more until the test ends, and returns the refusal.
func (c client) announce(size uint32) string {
	rest, end := io.Pipe()
	context.AfterFunc(c.t.Context(), func() { _ = end.Close() })
	body := struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(binary.BigEndian.AppendUint32([]byte{0}, size)), rest), rest}
	resp, err := c.with("Content-Type", "application/grpc").request(http.MethodPost, path("PublishEvents"), body)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	return resp.Header.Get("Grpc-Message") + resp.Trailer.Get("Grpc-Message")
}

func TestAMessageHoldsOnlyWhatHasArrived(t *testing.T) {
	f := newFixture(t)
	c, _ := f.newKey("m_1", `"event:write"`)
	const calls, each = 20, prefixBytes
	for range calls {
		go c.announce(15 << 20)
	}
	f.awaitHeld(func(bytes float64) bool { return bytes == calls*each })
	must(t, errorOf(c.deliver(&pb.Event{Type: "a", Data: `"` + strings.Repeat("x", 2000) + `"`})))
	f.http.CloseClientConnections()
	f.awaitHeld(func(bytes float64) bool { return bytes == 0 })
}

func TestAMessageThatIsBoundToFailIsNotRead(t *testing.T) {
	f := newFixture(t)
	if refusal := f.admin().announce(maxEventsBytes + 1); !strings.Contains(refusal, "over the limit") {
		t.Errorf("a large message got %q", refusal)
	}
	reader, _ := f.newKey("m_1", `"webhook:read"`)
	if refusal := reader.announce(1); !strings.Contains(refusal, "lack the scope event:write") {
		t.Errorf("a key that may only read got %q", refusal)
	}
}

func TestTheOtherProtocolsHaveTheSameLimit(t *testing.T) {
	c := newFixture(t).admin()
	for id, protocol := range map[string]connect.ClientOption{"web": connect.WithGRPCWeb(), "json": connect.WithProtoJSON()} {
		other := connect.NewClient[pb.CreateWebhookRequest, pb.Webhook](c.httpClient, c.http.URL+path("CreateWebhook"), protocol)
		create := func(description string) error {
			req := connect.NewRequest(&pb.CreateWebhookRequest{Webhook: &pb.Webhook{Url: "https://shop.example", Description: description}, Verify: new(false)})
			maps.Copy(req.Header(), c.header)
			return errorOf(other.CallUnary(t.Context(), req))
		}
		must(t, create(id))
		if err := create(strings.Repeat("x", maxManagementBytes)); !strings.Contains(fmt.Sprint(err), fmt.Sprint("limit of ", maxManagementBytes)) {
			t.Errorf("%s: got %v", id, err)
		}
	}
}

func TestEscapesCannotMultiplyAMessage(t *testing.T) {
	body, fault := appendEnvelope(nil, &pb.Event{ResourceId: strings.Repeat("\x01", maxEventsBytes/4)})
	if fault == nil || fault.Code != event.CodeTooLarge || fault.Field != "resource_id" {
		t.Errorf("got %d bytes and the fault %v", len(body), fault)
	}
}

func TestARefusalFitsInATrailer(t *testing.T) {
	long := strings.Repeat("語", 3000)
	for _, details := range []service.Details{
		{Field: long, Events: slices.Repeat([]service.EventFault{{Field: long, Message: long}}, 21)},
		{Field: long, Ping: &service.Attempt{Message: &long, Location: &long, ResponseSnippet: &long}},
	} {
		refusal := statusError(&service.Error{Kind: service.KindInvalid, Message: long, Details: details})
		r, w := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
		r.Header.Set("Content-Type", "application/grpc")
		must(t, connect.NewErrorWriter().Write(w, r, refusal))
		if sent := fmt.Sprint(w.Header()); len(sent) > 8<<10 || !strings.Contains(sent, "Grpc-Status-Details-Bin") {
			t.Errorf("the trailer has %d bytes: %.100s", len(sent), sent)
		}
	}
}
