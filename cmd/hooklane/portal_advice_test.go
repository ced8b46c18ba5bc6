package main

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
)

func (g *guest) reads(page string, texts ...string) {
	g.t.Helper()
	for _, text := range texts {
		if !strings.Contains(page, text) {
			g.t.Errorf("no %q in %s", text, page)
		}
	}
}

func TestThePortalBlamesAServerOnlyForItsOwnFaults(t *testing.T) {
	s := portalSite(t)
	shop := newShop(t)
	plain := path.Base(s.register(s.newReceiver()))
	withToken := s.post(http.StatusCreated, "/v1/webhook_endpoints", fmt.Sprintf(
		`{"url":%q,"verify":false,"auth":{"type":"oauth2","token_url":"%s/token","client_id":"a","client_secret":"b"}}`, shop.url, shop.url)).Get("id").Str
	g := s.enterPortal(s.portalLink(`{}`))
	g.reads(g.expect(http.StatusOK, "/endpoints/"+withToken+"/test", ""), "We got no OAuth token", "Its server answered 404")

	s.expect(http.StatusOK, http.MethodPut, s.api+"/v1/egress_ips", `{"data":[{"ip":"203.0.113.10"}]}`)
	s.awaitMetric("hooklane_egress_stranded", 1)
	g.reads(g.expect(http.StatusOK, "/endpoints/"+plain+"/test", ""), "The fault is ours: the sender has no published address")
}

func TestAnEventsPageOffersToResendWhereItFailed(t *testing.T) {
	s := portalSite(t)
	broken := s.newReceiver()
	s.register(s.newReceiver())
	failed := s.register(broken)
	s.register(s.newReceiver())
	broken.answerAll(http.StatusInternalServerError)
	s.publish("evt_1")
	eventually(t, "the delivery to fail", func() bool { return strings.Contains(s.get(s.api+failed+"/deliveries?status=failed"), "evt_1") })
	s.register(s.newReceiver())

	g := s.enterPortal(s.portalLink(`{}`))
	g.reads(g.expect(http.StatusOK, "/events/evt_1"), `<option value="`+path.Base(failed)+`" selected>`)
	s.post(http.StatusOK, failed+"/disable", "")
	g.reads(g.expect(http.StatusConflict, "/events/evt_1/resend", "endpoint="+path.Base(failed)), `data-address="/portal/@m_42/events/evt_1"`)
}

func TestThePortalFindsEventsByIDResourceAndTag(t *testing.T) {
	s := portalSite(t)
	s.post(http.StatusAccepted, "/v1/events", `{"id":"4711","type":"t","data":1}`)
	s.post(http.StatusAccepted, "/v1/events", `{"id":"of_order","type":"t","resource_id":4711,"tags":["gift"],"data":1}`)
	s.awaitAnswer("/v1/events/of_order", "routing", "unmatched")

	g := s.enterPortal(s.portalLink(`{}`))
	both := g.expect(http.StatusOK, "/events?id=4711")
	g.reads(both, `href="/portal/@m_42/events/of_order"`)
	g.reads(both, `href="/portal/@m_42/events/4711"`)
	g.reads(g.expect(http.StatusOK, "/events?id=gift"), `href="/portal/@m_42/events/of_order"`)
	g.reads(g.expect(http.StatusOK, "/events/of_order"), "No endpoint took its type")
}
