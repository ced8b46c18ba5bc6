//go:build !race

package main

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/svix/svix-webhooks/go/models"
	"golang.org/x/sync/errgroup"
)

// BenchmarkSvixMessages compares running servers, which HOOKLANE_BENCH_SVIX names as "NAME URL KEY,NAME URL KEY".
// Each call of Svix's Go SDK creates one message, which one endpoint gets. See docs/design/performance.md.
func BenchmarkSvixMessages(b *testing.B) {
	for _, callers := range []int{1, 64} {
		for _, kind := range []string{"plain", "eventId"} {
			for server := range strings.SplitSeq(os.Getenv("HOOKLANE_BENCH_SVIX"), ",") {
				if f := strings.Fields(server); len(f) == 3 {
					b.Run(strconv.Itoa(callers)+"/"+kind+"/"+f[0], func(b *testing.B) { createMessages(b, f[1], f[2], callers, kind != "plain") })
				}
			}
		}
	}
}

func createMessages(b *testing.B, server, key string, callers int, withEventID bool) {
	const applications, dataBytes = 16, 2000
	var delivered, next atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		delivered.Add(1)
	}))
	defer receiver.Close()
	transport := &http.Transport{MaxIdleConnsPerHost: callers}
	defer transport.CloseIdleConnections()
	ctx, client := b.Context(), newSvixClient(b, server, key, transport)
	var apps []string
	for range applications {
		app, err := client.Application.Create(ctx, models.ApplicationIn{Name: "benchmark"}, nil)
		if err == nil {
			apps = append(apps, app.Id)
			_, err = client.Endpoint.Create(ctx, app.Id, models.EndpointIn{Url: receiver.URL}, nil)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	var data strings.Builder
	for data.Len() < dataBytes {
		data.WriteString(rand.Text())
	}
	create := func(ctx context.Context, n int64) error {
		message := models.MessageIn{EventType: "order.paid", Payload: map[string]any{"order": n, "data": data.String()}}
		if withEventID {
			message.EventId = new(strconv.FormatInt(n, 10))
		}
		_, err := client.Message.Create(ctx, apps[n%applications], message, nil)
		return err
	}

	b.ResetTimer()
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for range callers {
		group.Go(func() (err error) {
			for n := next.Add(1); n <= int64(b.N) && err == nil; n = next.Add(1) {
				err = create(ctx, n)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	b.StopTimer()
	b.ReportMetric(float64(b.N)/time.Since(began).Seconds(), "accepted/s")
	// A server that puts off its sending must not look faster for it, nor slow down the next.
	for end := time.Now().Add(5 * time.Minute); delivered.Load() < int64(b.N); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			b.Fatalf("%d of %d messages arrived", delivered.Load(), b.N)
		}
	}
	b.ReportMetric(float64(b.N)/time.Since(began).Seconds(), "delivered/s")
}
