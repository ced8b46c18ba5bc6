package api

import (
	"testing"
)

func TestDeliverFrom(t *testing.T) {
	const path, shown, millis = "/v1/tenants/acme", "2026-11-02T00:00:00Z", 1793577600000
	f := newFixture(t)
	for _, typed := range []string{
		`"2026-11-02"`, `" 2026-11-02 02:00:00+02 "`, `"Mon, 02 Nov 2026 00:00:00 GMT"`, `"2026-11-01T23:59:59.9991Z"`,
		`1793577600`, `"1793577600"`, `1793577600000`,
	} {
		f.call("PATCH", path, `{"deliver_from":`+typed+`}`).is(200, "deliver_from", shown)
		f.call("PATCH", path, `{"weight":2}`).is(200, "deliver_from", shown)
		if got := f.published("acme").Tenant.DeliverFrom; got != millis {
			t.Errorf("%s was published as %d", typed, got)
		}
		f.call("PATCH", path, `{"deliver_from":null}`).is(200, "deliver_from", "null")
	}
	for typed, words := range map[string]string{
		`"2026-11-02T09:15:00"`: "no time zone", `"soon"`: "must be a time", `""`: "must be a time", `true`: "must be a time",
		`{}`: "must be a time", `"9999-12-31T23:00:00-05:00"`: "year 10000",
	} {
		f.call("PATCH", path, `{"deliver_from":`+typed+`}`).fails(400, "request_invalid", "deliver_from", words)
	}
	if got := f.published("acme").Tenant.DeliverFrom; got != 0 {
		t.Errorf("after null, %d is published", got)
	}
}

func TestTenantHeaderIsUsedAsParsed(t *testing.T) {
	f := newFixture(t)
	_, path := f.create("")
	f.call("GET", path, "", tenantHeader, "acme\u00a0").is(200, "tenant", "acme")
}
