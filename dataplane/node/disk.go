package node

import (
	"log/slog"
	"math"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/diskspace"
	"hooklane/internal/stream"
	"hooklane/internal/stream/local"
)

const (
	// floodMarginBytes above --min-free-disk are kept from busy tenants' deliveries on their way through one
	// machine's topics, and twice that from their backlogs. So those stop well before the API must.
	floodMarginBytes = 128 << 20
	// With no more than this on the deliveries topic, waiting would free nothing.
	drainedBytes = 32 << 20
)

// Disk divides the free space of a node's data dir between the stages that write there.
type Disk struct {
	*diskspace.Watch
	topics     *local.Stream // nil with brokers
	deliveries string
}

// NewDisk takes a first look at the disk that holds dir.
func NewDisk(dir string, minFreeBytes uint64, s stream.Stream, names stream.Names, log *slog.Logger) *Disk {
	d := &Disk{
		Watch:      &diskspace.Watch{FS: vfs.Default, Dir: dir, MinFreeBytes: minFreeBytes, Logger: log},
		deliveries: names.Deliveries,
	}
	d.topics, _ = s.(*local.Stream)
	d.Look()
	return d
}

// HasRoomForFloods reports whether busy tenants may write more deliveries.
func (d *Disk) HasRoomForFloods() bool {
	return d.topics == nil || d.SpareBytes() > floodMarginBytes || d.topics.KeptBytes(d.deliveries) < drainedBytes
}

// spareForRetries counts deliveries on their way as free space, since they soon are.
func (d *Disk) spareForRetries() int64 {
	spare := d.SpareBytes() - 2*floodMarginBytes
	if d.topics != nil {
		spare += d.topics.KeptBytes(d.deliveries)
	}
	return spare
}

// DiskReserves returns the space that writes to one machine's topics must leave free. The stages stop in the order
// of the flow: the API, then intake, and dispatch never, since only the later ones give space back.
func DiskReserves(minFreeBytes uint64, names stream.Names) map[string]uint64 {
	const leastForEvents = 256 << 20
	events := max(minFreeBytes, leastForEvents)
	return map[string]uint64{names.Events: events, names.Deliveries: events / 2}
}

func (d *Disk) spareForEvents() int64 {
	if d.topics == nil {
		return math.MaxInt64
	}
	return d.spareForRetries()
}
