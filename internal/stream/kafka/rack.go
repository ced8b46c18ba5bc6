package kafka

import (
	"github.com/VictoriaMetrics/metrics"
	"github.com/twmb/franz-go/pkg/kgo"
)

// rackMeter shows whether the brokers let a process read from its own rack. If they do not, nothing fails,
// but every read crosses between sites.
type rackMeter struct {
	rack       string
	own, other *metrics.Counter
}

// rackOptions has a reader ask for the replicas in the Stream's rack, if it has one.
func (s *Stream) rackOptions() []kgo.Opt {
	if s.rack == "" {
		return nil
	}
	return []kgo.Opt{kgo.Rack(s.rack), kgo.WithHooks(rackMeter{
		rack:  s.rack,
		own:   s.metrics.GetOrCreateCounter(`hooklane_stream_fetched_bytes_total{rack="own"}`),
		other: s.metrics.GetOrCreateCounter(`hooklane_stream_fetched_bytes_total{rack="other"}`),
	})}
}

// OnFetchBatchRead implements kgo.HookFetchBatchRead.
func (m rackMeter) OnFetchBatchRead(from kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	if from.Rack != nil && *from.Rack == m.rack {
		m.own.Add(batch.CompressedBytes)
	} else {
		m.other.Add(batch.CompressedBytes)
	}
}
