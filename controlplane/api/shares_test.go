package api

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const smallEvent = `{"type":"a","data":1}`

// stall sends the start of a batch for a tenant, or for none.
func (f *fixture) stall(tenant string, bytes int) net.Conn {
	conn, err := net.Dial("tcp", f.http.Listener.Addr().String())
	must(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	if tenant != "" {
		tenant = tenantHeader + ": " + tenant + "\r\n"
	}
	const head = "POST /v1/events/batch HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\n%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s"
	go fmt.Fprintf(conn, head, adminKey, tenant, bytes+1, strings.Repeat(" ", bytes))
	return conn
}

func (f *fixture) until(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatal("timed out waiting until " + what)
		}
	}
}

func largeBatch(bytes int) string {
	return `{"events":[` + smallEvent + strings.Repeat(" ", bytes) + `]}`
}

func TestAnUploadHoldsOnlyWhatHasArrived(t *testing.T) {
	f := newFixture(t)
	memory := f.server.ingest.memory
	var stalled []net.Conn
	for range 64 {
		stalled = append(stalled, f.stall("", 11))
	}
	f.until("each holds its first buffer", func() bool { return memory.used() == 64*firstBufferBytes })
	f.call("POST", batchPath, largeBatch(15<<20), tenantHeader, "acme").is(202)
	for _, conn := range stalled {
		must(t, conn.Close())
	}
	f.until("all is given back", func() bool { return memory.used() == 0 })
}

func TestATenantAtItsShareOfMemoryStopsNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(c *Config) { c.MemoryBytes = 16 << 20 })
	memory := f.server.ingest.memory
	for range 20 {
		f.stall("acme", 300<<10)
	}
	f.until("it has its share and the overdraft", func() bool { return memory.rest.Waiting() == 1 && len(memory.overdraft) == 1 })
	f.call("POST", batchPath, largeBatch(200<<10), tenantHeader, "other").is(202)
	f.call("POST", eventsPath, smallEvent, tenantHeader, "acme").is(202)
	f.call("POST", batchPath, largeBatch(4<<20), tenantHeader, "acme").
		fails(429, "rate_limited", "", "body_bytes").is(429, "error.details.limit", "body_bytes")
}

func TestManyLargeRequestsDoNotWaitForEachOtherInVain(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.MemoryBytes = 8 << 20 })
	var calls sync.WaitGroup
	for range 16 {
		calls.Go(func() { f.call("POST", batchPath, largeBatch(3<<20), tenantHeader, "acme").is(202) })
	}
	calls.Wait()
}

func TestATenantCannotHoldAllCalls(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.MaxCalls = 10 })
	for range 8 {
		f.stall("acme", 1)
	}
	f.until("they are open", func() bool { return f.server.shares.calls.Used() == 8 })
	f.call("GET", endpointsPath, "", tenantHeader, "acme").is(429, "error.details.limit", "open_calls")
	f.call("GET", endpointsPath, "", tenantHeader, "other").is(200)
	f.call("GET", endpointsPath, "", tenantHeader, "-").is(200)
}

func TestATenantPastItsShareOfANodeIsRefusedUntilThatIsOver(t *testing.T) {
	f := newFixture(t)
	report := func(over ...model.TenantLimit) {
		value := model.NodeStatus{OverLimit: over}.Encode()
		must(t, f.Stream.Produce(t.Context(), []stream.Record{{Topic: f.Names.Replies, Key: []byte(model.NodeStatusKey + "a"), Value: value}}))
		f.until("the API has heard", func() bool { return (f.server.ingest.nodes.limitPassedBy("acme") != "") == (len(over) > 0) })
	}
	of := func(tenant string) string { return `{"tenant":"` + tenant + `","type":"a","data":1}` }

	report(model.TenantLimit{Tenant: "acme", Limit: model.LimitWaitingBytes})
	refused := f.call("POST", eventsPath, smallEvent, tenantHeader, "acme").is(429, "error.details.limit", "waiting_bytes")
	if refused.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	f.call("POST", eventsPath, smallEvent, f.key("acme", scopePublish)...).is(429)
	f.call("POST", batchPath, `{"events":[`+of("acme")+`,`+of("acme")+`]}`, tenantHeader, "-").is(429)
	f.call("POST", batchPath, `{"events":[`+of("acme")+`,`+of("other")+`]}`, tenantHeader, "-").is(202)
	f.call("GET", endpointsPath, "", tenantHeader, "acme").is(200)

	report()
	f.call("POST", eventsPath, of("acme")).is(202)
}
