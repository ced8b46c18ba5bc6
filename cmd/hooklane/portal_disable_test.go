package main

import (
	"net/http"
	"strings"
	"testing"
)

func TestATenantCannotEnableWhatTheOperatorDisabledInItsPortal(t *testing.T) {
	s := portalSite(t)
	path := s.register(s.newReceiver())
	merchantsPage := "/endpoints/" + strings.TrimPrefix(path, "/v1/webhook_endpoints/")
	page := s.api + "/portal/operator/@" + testTenant + merchantsPage
	operator := newBrowser(t)
	operator.open(s.api + "/portal/operator")
	operator.fill("key", s.adminKey)
	operator.follow("Sign in")
	operator.follow("Tenants")
	operator.follow(testTenant)
	operator.open(page + "/settings")
	operator.follow("Disable")
	s.awaitField(path, "disabled_reason", "admin")

	s.enterPortal(s.portalLink(`{}`)).expect(http.StatusForbidden, merchantsPage+"/enable", "")
	s.awaitField(path, "status", "disabled")
	operator.open(page)
	operator.follow("Enable")
	s.awaitField(path, "status", "enabled")
}
