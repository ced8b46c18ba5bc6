package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"

	"hooklane/internal/testutil/cutproxy"
	"hooklane/internal/testutil/pgtest"

	"github.com/tidwall/gjson"
)

func TestAMessageKeepsItsBytes(t *testing.T) {
	s := briskSite(t).start()
	c, r := s.svix(), s.newReceiver()
	app := c.addApp("shop")
	c.addEndpoint(app, r)
	const object, xml = `{"z": 12345678901234567890.10, "a":"\u00e9\/<", "a":1}`, "<a b=\"\\\">é\r\n</a> "
	for _, row := range []struct{ fields, body, contentType, shown string }{
		{`"payload":` + object, object, "application/json", object},
		{`"payload":{},"transformationsParams":{"rawPayload":" [1] "}`, " [1] ", "application/json", `{"raw":" [1] "}`},
		{
			fmt.Sprintf(`"payload":{},"transformationsParams":{"rawPayload":%q,"headers":{"Content-Type":"text/xml"}}`, xml),
			xml, "text/xml", fmt.Sprintf(`{"raw":%q}`, xml),
		},
	} {
		id := c.expect(http.StatusAccepted, "POST "+app+"/msg", `{"eventType":"a",`+row.fields+`}`).id()
		if got := c.get(app + "/msg/" + id).Get("payload|@ugly").Raw; got != ugly(row.shown) {
			t.Errorf("%s is shown as %s", row.fields, got)
		}
		raw := c.get(app + "/msg/" + id + "/raw").Get("payload").Str
		if got := r.await(id, http.StatusOK); got.body != row.body || got.contentType != row.contentType || raw != row.body {
			t.Errorf("%s arrived as %+v, and reads %q", row.fields, got, raw)
		}
	}
}

func ugly(json string) string { return gjson.Get(json, "@ugly").Raw }

func TestOnlyOneMessageGetsAnEventIDOrAKey(t *testing.T) {
	onBothSetups(t, func(t *testing.T, s *site) {
		c, r := s.start().svix(), s.newReceiver()
		app, other := c.addApp("shop"), c.addApp("other")
		c.addEndpoint(app, r)
		const callers, rounds = 8, 5
		race := func(c svixCaller, body string) (accepted map[string]int, conflicts int) {
			answers := make([]svixAnswer, callers)
			var calls sync.WaitGroup
			for i := range answers {
				calls.Go(func() { answers[i] = c.try("POST "+app+"/msg", body) })
			}
			calls.Wait()
			accepted = map[string]int{}
			for _, a := range answers {
				switch a.status {
				case http.StatusAccepted:
					accepted[a.id()]++
				case http.StatusConflict:
					conflicts++
				default:
					t.Fatalf("got %d %s", a.status, a.Raw)
				}
			}
			return accepted, conflicts
		}
		var ids []string
		for i := range rounds {
			eventID := func(kind string) string { return svixMessage(fmt.Sprintf(`"eventId":"%s%d"`, kind, i)) }
			key := func(kind string) svixCaller { return c.with("Idempotency-Key", fmt.Sprint(kind, i)) }
			for _, row := range []struct {
				caller    svixCaller
				body      string
				conflicts int
			}{{c, eventID("a"), callers - 1}, {key("b"), eventID("b"), 0}, {key("c"), svixMessage(), 0}, {key(automaticKey[:40]), svixMessage(), 0}} {
				accepted, conflicts := race(row.caller, row.body)
				if len(accepted) != 1 || conflicts != row.conflicts {
					t.Fatalf("%s with %v: accepted %v, and %d conflicts", row.body, row.caller.header, accepted, conflicts)
				}
				ids = slices.AppendSeq(ids, maps.Keys(accepted))
			}
		}
		r.awaitDelivered(c.send(app))
		for _, id := range ids {
			if r.awaitDelivered(id); len(r.attempts(id)) != 1 {
				t.Errorf("%s was sent %d times", id, len(r.attempts(id)))
			}
		}

		c.send(other, `"eventId":"a0"`)
		s.stop()
		c = s.start().svix()
		c.expect(http.StatusConflict, "POST "+app+"/msg", svixMessage(`"eventId":"a0"`))
		c.expect(http.StatusNoContent, "DELETE "+app, "")
		c.send(c.addApp("shop"), `"eventId":"a0"`)
	})
}

const automaticKey = "auto_3f0c8a52-7d1e-4b6a-9c35-0e2d4f6a8b10"

func TestMessagesAreAcceptedWhileTheDatabaseIsDown(t *testing.T) {
	database, err := url.Parse(pgtest.URL(t))
	must(t, err)
	s := briskSite(t)
	s.giveKeys()
	proxy := cutproxy.Start(t, database.Host, nil)
	database.Host = proxy.Addr()
	c, r := s.start("--database", database.String()).svix(), s.newReceiver()
	app := c.addApp("shop")
	c.addEndpoint(app, r)

	proxy.Cut()
	r.awaitDelivered(c.with("Idempotency-Key", automaticKey).send(app))
	c.expect(http.StatusServiceUnavailable, "POST "+app+"/msg", svixMessage(`"eventId":"1"`))
	c.with("Idempotency-Key", "auto_renewal_42").expect(http.StatusServiceUnavailable, "POST "+app+"/msg", svixMessage())
	proxy.Mend()
	eventually(t, "the refused eventId to be free", func() bool {
		return c.try("POST "+app+"/msg", svixMessage(`"eventId":"1"`)).status == http.StatusAccepted
	})
}

func TestEveryReplicaForgetsAUIDThatHasMoved(t *testing.T) {
	cl := newSplitCluster(t)
	cl.flags = append(cl.flags, "--database", pgtest.URL(t), "--history", "none", "--roles", "api")
	one := cl.start().svix()
	two := cl.start("--data-dir", t.TempDir()).svix()
	first := two.get(one.addApp("shop")).id()
	one.expect(http.StatusOK, "PATCH /app/shop", `{"uid":null}`)
	if second := two.get(one.addApp("shop")).id(); second == first {
		t.Error("the uid still leads to its old application")
	}
	one.expect(http.StatusNoContent, "DELETE /app/shop", "")
	two.expect(http.StatusNotFound, "POST /app/shop/msg", svixMessage())
}
