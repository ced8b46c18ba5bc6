package lanes

import (
	"time"

	"hooklane/internal/cancellation"
	"hooklane/internal/model"
)

// Config holds a node's limits and timings. Every field must be set; the flags
// of a node give the defaults and say what each does.
type Config struct {
	MaxInFlight   int           // slots for the whole node, one for each attempt
	InFlightBytes int           // for what their bodies have beyond SlotBytes
	SlowShare     float64       // of both, for slow lanes
	Reserve       float64       // of each pool, for lanes with nothing in flight
	SlowAfter     time.Duration // an attempt this old makes its lane slow
	DialRate      int           // further connections a second, for all lanes together; see dialing.go

	MaxConcurrency   int // an endpoint's cap and a tenant's ceiling, unless they have their own
	StartConcurrency int
	CapGrowth        float64 // per clean second, after the first push-back
	PushBackShare    float64 // of a second's outcomes, above which the cap halves

	LaneQueue  int // runs queued in one lane
	QueueBytes int // queued in all lanes
	ParkAfter  time.Duration

	Schedule      []model.Duration
	Jitter        float64 // waits are spread by this share, either way
	MaxRetryAfter time.Duration

	HealthWindow      time.Duration
	FailingAfter      time.Duration // without a 2xx
	ProbeInterval     time.Duration
	ProbeStretchAfter time.Duration
	MaxProbeInterval  time.Duration
	RecoverStep       time.Duration
	DisableAfter      time.Duration
}

// Settings is what the config topic says about an endpoint and its tenant. The zero Settings
// stand for an endpoint that the topic does not name, whose runs wait.
type Settings struct {
	Revision  int64
	Renewed   int64 // the revision at which the owner last fixed or enabled the endpoint
	Status    model.Status
	Policy    model.Policy
	Placement *model.Placement // nil on one machine, where an endpoint belongs wherever its runs are
	TenantID  string
	Tenant    model.Tenant

	// CancelledAt is the highest revision of the Cancellations that may concern the tenant, or zero if none does.
	CancelledAt   int64
	Cancellations *cancellation.Index
}

func (c *Config) scheduleOf(p *model.Policy) []model.Duration {
	if p.Schedule == nil {
		return c.Schedule
	}
	return p.Schedule
}
