package neighbours

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// holdTime is how long a case without a flood goes on.
const holdTime = 10 * time.Second

// runClients runs count copies of client, whose context ends when the case has been held for long enough.
func (d *Driver) runClients(ctx context.Context, count int, client func(ctx context.Context, n int)) {
	running, stop := context.WithCancel(ctx)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for n := range count {
		clients.Go(func() { client(running, n) })
	}
	d.hold(ctx, holdTime)
}

// stall begins a request of unknown length, and sends no more of it.
func (d *Driver) stall(ctx context.Context, client *http.Client, c call, contentType string) {
	rest, never := io.Pipe()
	defer context.AfterFunc(ctx, func() { _ = never.Close() })()
	begun, _ := c.open()
	c.contentType = contentType
	if response, err := d.start(ctx, client, c, io.MultiReader(begun, rest), -1); err == nil {
		<-ctx.Done()
		_ = response.Body.Close()
	}
}

// stallUploads has half of its uploads name no tenant, like the quiet tenants' batches.
func (d *Driver) stallUploads(ctx context.Context) {
	d.runClients(ctx, 64, func(ctx context.Context, n int) {
		c := post(batchPath, "", `{"events":[`)
		if n%2 == 0 {
			c.tenant = tenantName(n)
		}
		d.stall(ctx, d.client, c, "application/json")
	})
}

// stallStreams announces gRPC messages of 15 MiB, and has one tenant open far more calls than it may.
func (d *Driver) stallStreams(ctx context.Context) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	client := &http.Client{Transport: &http.Transport{Protocols: &protocols}}
	defer client.CloseIdleConnections()
	d.runClients(ctx, d.scaled(3000), func(ctx context.Context, n int) {
		// All in one instant, they would hold up this process's quiet tenants too.
		if task.Sleep(ctx, time.Duration(n)*time.Millisecond) != nil {
			return
		}
		c := post("/hooklane.v1.WebhookService/PublishEvents", tenantName(min(n, 32)), "\x00\x00\xf0\x00\x00")
		d.stall(ctx, client, c, "application/grpc")
	})
}

// holdConnections opens another whenever one is closed.
func (d *Driver) holdConnections(ctx context.Context) {
	api, _ := d.Rig.API()
	// A new connection lasts until the listener has taken its limit of further ones. At full scale that is a
	// sixth of a second, so the outcome depends on time. A short run opens them more slowly, and still passes the limit.
	gap := time.Duration(float64(200*time.Microsecond) / min(1, max(d.Scale, 0.1)))
	d.runClients(ctx, 5000, func(ctx context.Context, n int) {
		for task.Sleep(ctx, time.Duration(n)*gap) == nil {
			var dialer net.Dialer
			conn, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(api, "http://"))
			if err != nil {
				continue
			}
			stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
			_, _ = conn.Read(make([]byte, 1)) // until either side closes it
			stop()
			_ = conn.Close()
			if task.Sleep(ctx, 2*time.Second) != nil {
				return
			}
		}
	})
}

func (d *Driver) testAHangingEndpoint(ctx context.Context) {
	e := d.endpoints[0]
	d.runClients(ctx, 1100, func(ctx context.Context, _ int) {
		d.callAsNeighbour(ctx, post(endpointsPath+"/"+e.id+"/test", e.tenant))
	})
}

// churn changes endpoints without a pause, each time with the largest of settings.
func (d *Driver) churn(ctx context.Context) {
	d.runClients(ctx, d.scaled(200), func(ctx context.Context, n int) {
		e := d.endpoints[n%len(d.endpoints)]
		for round := 0; ctx.Err() == nil; round++ {
			events := strings.Repeat(fmt.Sprintf(`"type.%d.%d",`, n, round), 100)
			body := []string{`{"events":[`, events, `"order.paid"]}`}
			d.callAsNeighbour(ctx, call{method: http.MethodPatch, path: endpointsPath + "/" + e.id, tenant: e.tenant, body: body})
		}
	})
}

// writeJunk fills the topic with records that are no events. Without brokers, the API refuses them.
func (d *Driver) writeJunk(ctx context.Context) {
	tenant, data := tenantName(0), order(2000)
	junk, began := make([]stream.Record, 1000), time.Now()
	for round := range d.scaled(200) {
		d.paceTopic(ctx, began, round*len(junk))
		if !d.Rig.HasBrokers() {
			_, err := d.try(ctx, d.client, post(batchPath, tenant, batchOf(tenant, 0, len(junk), data+`,"type":1`)...))
			d.Must(err)
			continue
		}
		for i := range junk {
			junk[i] = stream.Record{Key: []byte(tenant), Value: []byte(`{"data":` + data)}
		}
		d.Must(d.Rig.Produce(ctx, junk))
	}
}

// leaveAnswersUnread asks for a page of large events on many connections, and reads none of it.
func (d *Driver) leaveAnswersUnread(ctx context.Context) {
	d.publish(ctx)
	d.awaitIdle(ctx, lagMetric)
	d.runClients(ctx, 100, func(ctx context.Context, _ int) {
		if response, err := d.start(ctx, d.client, get("/v1/events", tenantName(0)), http.NoBody, 0); err == nil {
			<-ctx.Done()
			_ = response.Body.Close()
		}
	})
}

// guessKeys has strangers keep the database busy with keys that do not exist.
func (d *Driver) guessKeys(ctx context.Context) {
	d.runClients(ctx, d.scaled(200), func(ctx context.Context, n int) {
		guess := get(endpointsPath, "")
		for round := 0; ctx.Err() == nil; round++ {
			guess.key = fmt.Sprintf("hlk_%d_%d", n, round)
			_, _ = d.try(ctx, d.client, guess) // any answer will do
		}
	})
}
