package streamtest

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"hooklane/internal/stream"
)

// Bench produces and consumes 2 KB records in batches of 500 over 64 partitions.
// It reports this process's CPU time for each record, which leaves out a broker's.
func Bench(b *testing.B, s stream.Stream) {
	const perCall, valueBytes = 500, 2000
	ctx, topic := b.Context(), Prefix(b)+"bench"
	must(b, s.Ensure(ctx, stream.Topic{Name: topic, Partitions: 64, Retention: time.Minute}))
	m, err := s.Join(ctx, stream.Group{Name: topic, Topics: []string{topic}})
	must(b, err)
	defer m.Close()

	records, random := Numbered(topic, 0, perCall), rand.New(rand.NewPCG(1, 1))
	for i := range records {
		var value []byte
		for len(value) < valueBytes {
			value = fmt.Appendf(value, `"field_name_%d":"%x",`, random.IntN(40), random.Uint64())
		}
		records[i].Value = value[:valueBytes]
	}
	pass := func() {
		must(b, s.Produce(ctx, records))
		for n := 0; n < perCall; {
			polled, err := m.Poll(ctx)
			must(b, err)
			n += len(polled)
		}
	}
	pass()

	b.SetBytes(perCall * valueBytes)
	b.ReportAllocs()
	start := cpuTime(b)
	for i := 0; b.Loop(); i++ {
		pass()
		if i%50 == 0 {
			ends, err := s.Ends(ctx, topic)
			must(b, err)
			must(b, m.Commit(ctx, ends))
		}
	}
	b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N*perCall), "cpu-ns/record")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
