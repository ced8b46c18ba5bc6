package api

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func BenchmarkCreateEndpoint(b *testing.B) {
	f := newFixture(b)
	var took []time.Duration
	for b.Loop() {
		start := time.Now()
		f.call("POST", endpointsPath, `{"url":"https://hooks.example/in","verify":false}`, tenantHeader, fmt.Sprint(len(took))).is(201)
		took = append(took, time.Since(start))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
}
