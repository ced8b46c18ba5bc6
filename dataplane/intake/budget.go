package intake

import (
	"hash/maphash"
	"sync/atomic"
	"time"
)

// All work is counted in bytes, as package window counts deliveries. Measured
// time, for decoding, schemas, filters and formats, is converted at what a core can send.
const (
	bytesPerMicrosecond = 200
	openingBytes        = 1 << 10 // for reading an event, beyond its size

	// A tenant may spend a byte each microsecond, and save up half a second of that, however busy the node
	// is. That is about 90 deliveries of 2 KB a second, and 45 at once.
	allowanceBytes = 512 << 10

	// A slice is the work that a tenant may do in one turn while other tenants are waiting.
	sliceBytes = 512 << 10
	sliceTime  = 5 * time.Millisecond

	// tenantSlots bounds the memory for tenants' allowances. Two tenants that hash to one slot share an allowance.
	tenantSlots = 1 << 16
)

func costOf(spent time.Duration) int64 { return spent.Microseconds() * bytesPerMicrosecond }

// budget is what may be spent on an event: its tenant's allowance first, and then what the node has to spare.
type budget struct {
	allowance allowance // zero for a deferred event
	bytes     int64     // the room in the window
	time      time.Duration

	paid int64 // what has been spent beyond the allowance
}

// spent reports whether the tenant has nothing left.
func (b *budget) spent() bool { return !b.permits(0) }

// permits reports whether there is enough for one more step. The step may overdraw bytes and time, but not the
// allowance.
func (b *budget) permits(cost int64) bool {
	return b.bytes > 0 && b.time > 0 || b.allowance.covers(cost)
}

// payForDelivery reports whether the delivery is paced, and so counts against the window.
func (b *budget) payForDelivery(cost int64) (paced bool) {
	if b.allowance.take(cost) {
		return false
	}
	b.bytes -= cost
	b.paid += cost
	return true
}

func (b *budget) payForTime(spent time.Duration) {
	if !b.allowance.take(costOf(spent)) {
		b.allowance.exhaust()
		b.time -= spent
		b.paid += costOf(spent)
	}
}

// payForOpening goes by the event's size, since reading the clock for each event would cost more than it is worth.
func (b *budget) payForOpening(x *expansion) {
	cost := int64(len(x.record.Value)) + openingBytes
	if !b.allowance.take(cost) {
		b.allowance.exhaust()
		b.paid += cost
	}
	b.payForDecoding(x)
}

func (b *budget) payForDecoding(x *expansion) {
	if x.unpaid > 0 {
		b.payForTime(x.unpaid)
		x.unpaid = 0
	}
}

// allowances is a token bucket for each tenant, stored as the microsecond at which the bucket is full again. It is
// safe for concurrent use.
type allowances struct {
	seed  maphash.Seed
	began time.Time
	slots [tenantSlots]atomic.Int64
}

func newAllowances() *allowances { return &allowances{seed: maphash.MakeSeed(), began: time.Now()} }

func (a *allowances) slotOf(tenant string) int {
	return int(maphash.String(a.seed, tenant) % tenantSlots)
}

func (a *allowances) of(tenant string, now time.Time) allowance {
	return allowance{fullAt: &a.slots[a.slotOf(tenant)], now: now.Sub(a.began).Microseconds()}
}

// allowance is one tenant's bucket at one moment. The zero allowance is empty. Two readers that use a bucket together
// may each miss the other's last step, which is close enough.
type allowance struct {
	fullAt *atomic.Int64
	now    int64
}

func (a allowance) covers(cost int64) bool {
	return a.fullAt != nil && max(a.fullAt.Load(), a.now)+cost < a.now+allowanceBytes
}

func (a allowance) take(cost int64) bool {
	if !a.covers(cost) {
		return false
	}
	a.fullAt.Store(max(a.fullAt.Load(), a.now) + cost)
	return true
}

func (a allowance) exhaust() {
	if a.fullAt != nil {
		a.fullAt.Store(a.now + allowanceBytes)
	}
}
