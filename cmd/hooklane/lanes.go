package main

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"time"

	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/dataplane/node"
	"hooklane/internal/model"
	"hooklane/lanes"
)

const maxWindow = 6 * 24 * time.Hour // a day short of what the topics keep

type nodeFlags struct {
	RetrySchedule []model.Duration `default:"15s,2m,10m,1h,3h,6h,12h,24h,24h" help:"The waits between attempts, for endpoints with no retry policy of their own."`
	RetryWindow   model.Duration   `default:"3d" help:"How long after it is made a delivery fails for good."`
	RetryJitter   float64          `default:"0.2" help:"Waits and probes are spread by this share either way, so that failures do not return together."`
	MaxRetryAfter model.Duration   `default:"24h" help:"The longest wait that a receiver can ask for with Retry-After. At most 24h."`
	DisableAfter  model.Duration   `default:"3d" help:"An endpoint that fails for this long with no 2xx is disabled."`

	HealthWindow      model.Duration `default:"2m" help:"The recent past that an endpoint's health is judged by."`
	FailingAfter      model.Duration `default:"10s" help:"Five failures in a row make an endpoint failing once it has given no 2xx for this long."`
	ProbeInterval     model.Duration `default:"1m" help:"A failing endpoint gets one probe this often."`
	ProbeStretchAfter model.Duration `default:"1h" help:"Once an endpoint has been failing this long, its probes grow rarer."`
	MaxProbeInterval  model.Duration `default:"30m" help:"How rare they grow."`
	RecoverStep       model.Duration `default:"1m" help:"A recovering endpoint starts at a tenth of its cap, which doubles this often."`

	MaxConcurrency   int     `default:"50" help:"Requests in flight to an endpoint with no max_concurrency, and the ceiling of a tenant that was granted none. The API follows the nodes."`
	StartConcurrency int     `default:"4" help:"The cap that an endpoint starts from. It grows by one with each success until the endpoint pushes back."`
	CapGrowth        float64 `default:"0.05" help:"After a push-back, the cap grows by this share, or by one, with each clean second."`
	PushBackShare    float64 `default:"0.1" help:"The cap halves when more than this share of a second's attempts time out or get 429 or 503."`

	MaxInFlight int            `default:"40000" help:"Requests in flight from the node; fewer if it may not open that many connections."`
	SlowShare   float64        `default:"0.33" help:"The share of them set apart for slow and degraded endpoints, which get no others."`
	IdleReserve float64        `default:"0.2" help:"The share of each pool kept for endpoints with nothing in flight."`
	DialRate    int            `default:"200" help:"New connections a second, for each core, that endpoints share beyond their first. A connection counts as half while the endpoint answers, and as ten once it keeps hanging. Raise it to warm up sooner, at more CPU for handshakes."`
	SlowAfter   model.Duration `default:"2s" help:"An endpoint counts as slow while a request to it is older than this."`

	LaneQueue  int            `default:"2000" help:"Deliveries that one endpoint may have waiting in memory. More go to disk."`
	QueueBytes settings.Size  `placeholder:"SIZE" help:"What all endpoints may have waiting in memory. Past it the largest queues go to disk. By default a sixteenth of --memory."`
	ParkAfter  model.Duration `default:"30s" help:"A queue whose oldest delivery has waited this long goes to disk. So does a delivery that would wait this long for a silent endpoint."`

	MinFreeDisk       settings.Size  `default:"512MiB" help:"With less free on the data dir's disk, the process is not ready. One machine then refuses events and sends what it has; a cluster's node reads no new deliveries."`
	KeepUnowned       model.Duration `default:"2m" help:"How long the disk keeps the retries of a partition that has moved away. If it returns sooner, it catches up on less."`
	RegionReturnAfter model.Duration `default:"30s" help:"How long a region must have had a node again before its partitions go back to it."`
}

// Validate is kong's hook for what no single value's type can check.
func (f *nodeFlags) Validate() error {
	var err error
	require := func(ok bool, flag, rule string) {
		if !ok {
			err = errors.Join(err, fmt.Errorf("--%s must be %s", flag, rule))
		}
	}
	positive := func(flag string, d model.Duration) {
		require(time.Duration(d) >= 10*time.Millisecond, flag, "at least 10ms")
	}
	share := func(flag string, x float64) { require(x >= 0 && x <= 0.9, flag, "from 0 to 0.9") }
	for _, wait := range f.RetrySchedule {
		positive("retry-schedule", wait)
	}
	positive("retry-window", f.RetryWindow)
	require(time.Duration(f.RetryWindow) <= maxWindow, "retry-window", "at most 6d")
	require(time.Duration(f.MaxRetryAfter) <= model.MaxRetryAfter, "max-retry-after", "at most 24h")
	positive("disable-after", f.DisableAfter)
	positive("health-window", f.HealthWindow)
	positive("probe-interval", f.ProbeInterval)
	positive("recover-step", f.RecoverStep)
	positive("slow-after", f.SlowAfter)
	positive("keep-unowned", f.KeepUnowned)
	positive("region-return-after", f.RegionReturnAfter)
	positive("park-after", f.ParkAfter)
	share("retry-jitter", f.RetryJitter)
	share("cap-growth", f.CapGrowth)
	share("push-back-share", f.PushBackShare)
	share("slow-share", f.SlowShare)
	share("idle-reserve", f.IdleReserve)
	require(f.MaxConcurrency >= 1, "max-concurrency", "at least 1")
	require(f.StartConcurrency >= 1, "start-concurrency", "at least 1")
	require(f.DialRate >= 1, "dial-rate", "at least 1")
	require(f.MaxInFlight >= 2, "max-in-flight", "at least 2")
	require(f.LaneQueue >= 1, "lane-queue", "at least 1")
	require(f.QueueBytes == 0 || f.QueueBytes >= 1<<20, "queue-bytes", "at least 1MiB")
	return err
}

func (f *nodeFlags) dispatchConfig(memory memoryBudget) node.DispatchConfig {
	return node.DispatchConfig{
		Lanes: f.lanes(memory), KeepUnowned: time.Duration(f.KeepUnowned), ReturnAfter: time.Duration(f.RegionReturnAfter),
	}
}

func (f *nodeFlags) lanes(memory memoryBudget) lanes.Config {
	return lanes.Config{
		MaxInFlight: f.MaxInFlight, InFlightBytes: memory.inFlight(), SlowShare: f.SlowShare, Reserve: f.IdleReserve,
		SlowAfter:      time.Duration(f.SlowAfter),
		MaxConcurrency: f.MaxConcurrency, StartConcurrency: f.StartConcurrency,
		DialRate: f.DialRate * runtime.GOMAXPROCS(0), CapGrowth: f.CapGrowth, PushBackShare: f.PushBackShare,
		LaneQueue: f.LaneQueue, QueueBytes: cmp.Or(int(f.QueueBytes), memory.queues()), ParkAfter: time.Duration(f.ParkAfter),
		Schedule: f.RetrySchedule, Jitter: f.RetryJitter, MaxRetryAfter: time.Duration(f.MaxRetryAfter),
		HealthWindow: time.Duration(f.HealthWindow), FailingAfter: time.Duration(f.FailingAfter),
		ProbeInterval: time.Duration(f.ProbeInterval), ProbeStretchAfter: time.Duration(f.ProbeStretchAfter),
		MaxProbeInterval: time.Duration(f.MaxProbeInterval), RecoverStep: time.Duration(f.RecoverStep),
		DisableAfter: time.Duration(f.DisableAfter),
	}
}
