package api

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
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

func (f *fixture) openCalls() int64 {
	return int64(f.Metrics.GetOrCreateGauge("hooklane_api_open_calls", nil).Get())
}

func largeBatch(bytes int) string {
	return `{"events":[` + smallEvent + strings.Repeat(" ", bytes) + `]}`
}

func TestAnUploadHoldsOnlyWhatHasArrived(t *testing.T) {
	f := newFixture(t)
	memory := f.shared.Bodies
	var stalled []net.Conn
	for range 64 {
		stalled = append(stalled, f.stall("", 11))
	}
	f.until("each holds its first buffer", func() bool { return memory.Usage().Bytes == 64*firstBufferBytes })
	f.call("POST", batchPath, largeBatch(15<<20), tenantHeader, "acme").is(202)
	for _, conn := range stalled {
		must(t, conn.Close())
	}
	f.until("all is given back", func() bool { return memory.Usage().Bytes == 0 })
}

func TestATenantAtItsShareOfMemoryStopsNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(c *config) { c.MemoryBytes = 16 << 20 })
	memory := f.shared.Bodies
	for range 20 {
		f.stall("acme", 300<<10)
	}
	f.until("it has its share and the overdraft", func() bool { return memory.Usage().Waiting == 1 && memory.Usage().Overdrawn })
	f.call("POST", batchPath, largeBatch(200<<10), tenantHeader, "other").is(202)
	f.call("POST", eventsPath, smallEvent, tenantHeader, "acme").is(202)
	f.call("POST", batchPath, largeBatch(4<<20), tenantHeader, "acme").
		fails(429, "rate_limited", "", "body_bytes").is(429, "error.details.limit", "body_bytes")
}

func TestManyLargeRequestsDoNotWaitForEachOtherInVain(t *testing.T) {
	f := newFixture(t, func(c *config) { c.MemoryBytes = 8 << 20 })
	var calls sync.WaitGroup
	for range 16 {
		calls.Go(func() { f.call("POST", batchPath, largeBatch(3<<20), tenantHeader, "acme").is(202) })
	}
	calls.Wait()
}

func TestATenantCannotHoldAllCalls(t *testing.T) {
	f := newFixture(t, func(c *config) { c.MaxCalls = 10 })
	for range 8 {
		f.stall("acme", 1)
	}
	f.until("they are open", func() bool { return f.openCalls() == 8 })
	f.call("GET", endpointsPath, "", tenantHeader, "acme").is(429, "error.details.limit", "open_calls")
	f.call("GET", endpointsPath, "", tenantHeader, "other").is(200)
	f.call("GET", endpointsPath, "", tenantHeader, "-").is(200)
}

func TestATenantPastItsShareOfANodeIsRefusedUntilThatIsOver(t *testing.T) {
	f := newFixture(t)
	report := func(over ...model.TenantLimit) {
		value := model.NodeStatus{Name: "a", OverLimit: over}.Encode()
		must(t, f.Stream.Produce(t.Context(), []stream.Record{{Topic: f.Names.Replies, Key: []byte(model.NodeStatusKey + "a"), Value: value}}))
		f.until("the API has heard", func() bool {
			return f.call("GET", "/v1/cluster", "", tenantHeader, "-").get("tenants_over_limit.#") == fmt.Sprint(len(over))
		})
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
	f.call("GET", "/v1/cluster", "", tenantHeader, "-").is(200, "tenants_over_limit", `[{"tenant":"acme","limit":"waiting_bytes","node":"a"}]`)

	report()
	f.call("POST", eventsPath, of("acme")).is(202)
}

func TestSlowUploadsThatHoldAllMemoryAreCutOff(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(c *config) { c.MemoryBytes = 16 << 20 })
	memory := f.shared.Bodies
	for n := range 5 {
		f.stall(fmt.Sprint("slow", n), 1<<20+1)
	}
	f.until("there is no room and no overdraft", func() bool { return memory.Usage().Waiting > 0 && memory.Usage().Overdrawn })
	f.call("POST", batchPath, largeBatch(2<<20), tenantHeader, "other").is(202)
}

func TestAnAnnouncedLengthTakesNoMemory(t *testing.T) {
	f := newFixture(t)
	conn, err := net.Dial("tcp", f.http.Listener.Addr().String())
	must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nContent-Length: 9000000\r\n\r\n", batchPath, adminKey)
	f.until("it has its first buffer", func() bool { return f.shared.Bodies.Usage().Bytes == firstBufferBytes })
}

func TestAFewTenantsCannotHoldAllCalls(t *testing.T) {
	f := newFixture(t, func(c *config) { c.MaxCalls = 10 })
	open := int64(0)
	for tenant, calls := range []int64{8, 4} {
		for range calls {
			f.stall(fmt.Sprint("t", tenant), 1)
		}
		open += calls
		f.until("they are open", func() bool { return f.openCalls() == open })
	}
	f.call("GET", endpointsPath, "", tenantHeader, "t1").is(429, "error.details.limit", "open_calls")
	f.call("GET", endpointsPath, "", tenantHeader, "other").is(200)
}

func TestAnswersThatAreNotReadStayWithinTheirMemoryAndMakeWay(t *testing.T) {
	t.Parallel()
	const memoryBytes, eventBytes, pageBytes = 32 << 20, 1 << 20, 9 << 20
	f := newFixture(t, func(c *config) { c.MemoryBytes, c.MaxEventBytes = memoryBytes, eventBytes })
	for n := range 9 {
		f.record(fmt.Sprint("e", n), time.Now(), `"`+strings.Repeat("x", 1_000_000)+`"`)
	}
	memory := f.shared.Answers
	for range 20 {
		conn, err := net.Dial("tcp", f.http.Listener.Addr().String())
		must(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\n%s: acme\r\n\r\n", eventsPath, adminKey, tenantHeader)
	}
	f.until("most wait", func() bool { return memory.Waiters("acme") > 10 && memory.Usage().Overdrawn })
	f.call("GET", eventsPath, "", tenantHeader, "acme").is(429, "error.details.limit", "answer_bytes")
	if used := memory.Usage().Bytes; used > memoryBytes+pageBytes {
		t.Errorf("the answers hold %d bytes", used)
	}

	// Another tenant gets room for a whole page, since the slow readers are cut off.
	other := memory.NewHolding(t.Context(), auth.Session{Tenant: "other"}.Caller())
	defer other.Release()
	must(t, other.GrowTo(t.Context(), 128<<10))
	must(t, other.GrowTo(t.Context(), pageBytes))
}

func TestTheOldestUnidentifiedRequestMakesRoomForANewOne(t *testing.T) {
	const maxUnidentified = 1024
	f := newFixture(t)
	entered, ended := make(chan struct{}), make(chan int, maxUnidentified+2)
	var requests sync.WaitGroup
	defer requests.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for n := range maxUnidentified + 2 {
		handler := f.shared.Watch(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if n == 0 {
				_, done, err := f.shared.Admit(r.Context(), auth.AdminCaller(), service.OpAny)
				must(t, err)
				defer done()
			}
			entered <- struct{}{}
			<-r.Context().Done()
			ended <- n
		}))
		requests.Go(func() {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "GET", "/", nil))
		})
		<-entered
	}
	count := f.Metrics.GetOrCreateCounter("hooklane_api_strangers_ended_total")
	if n := <-ended; n != 1 || count.Get() != 1 {
		t.Errorf("request %d was ended, of %d in all", n, count.Get())
	}
	f.call("GET", endpointsPath, "", tenantHeader, "other").is(200)
}

// firstBufferBytes is what a body holds before its bytes come.
const firstBufferBytes = 4 << 10
