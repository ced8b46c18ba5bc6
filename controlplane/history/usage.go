package history

import (
	"context"
	"encoding/binary"
	"strconv"
	"time"

	"hooklane/controlplane/paging"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

const (
	hourMicros  = int64(time.Hour / time.Microsecond)
	hoursPerDay = 24
	// usageBatchRows is how many rows of usage are read at a time.
	usageBatchRows = 2000
)

// Usage counts what a tenant has published, and what was sent for it.
type Usage struct {
	Events, Bytes       int64 // records read, and the size of their values
	Attempts, Succeeded int64
}

func (u *Usage) counts() [4]*int64 {
	return [...]*int64{&u.Events, &u.Bytes, &u.Attempts, &u.Succeeded}
}

func (u *Usage) add(other Usage) {
	*u = Usage{u.Events + other.Events, u.Bytes + other.Bytes, u.Attempts + other.Attempts, u.Succeeded + other.Succeeded}
}

// dayUsage is a tenant's usage on one day, as one source tells it. Its Place has the day's start, and usageID.
type dayUsage struct {
	model.Place
	tenant string
	day    int64 // since 1970
	next   int64 // the offset after the last record counted, so that none is counted twice
	Usage
	hours hourlyUsage

	// Counts go here first, so that hours need not be encoded for each.
	recent     Usage
	recentHour int
	changed    bool // since it was stored
}

// usageID keeps a tenant's rows together, since no tenant's id holds a space or anything that sorts before one.
func usageID(tenant string, source int64) string { return tenant + " " + strconv.FormatInt(source, 36) }

func (d *dayUsage) place() *model.Place { return &d.Place }
func (d *dayUsage) appendFields(to []any) []any {
	return append(to,
		&d.At, &d.ID, &d.tenant, &d.day, &d.next, &d.Events, &d.Bytes, &d.Attempts, &d.Succeeded, (*[]byte)(&d.hours),
	)
}

func (d *dayUsage) count(at int64, u Usage) {
	if hour := int((at - d.At) / hourMicros); hour != d.recentHour {
		d.settle()
		d.recentHour = hour
	}
	d.recent.add(u)
}

// settle brings the columns up to date.
func (d *dayUsage) settle() {
	if d.recent != (Usage{}) {
		hours := d.hours.decode()
		hours[d.recentHour].add(d.recent)
		d.add(d.recent)
		d.hours, d.recent = encodeHours(&hours), Usage{}
	}
}

// since adds up the hours that begin at a time or later.
func (d *dayUsage) since(at int64) (sum Usage) {
	if at <= d.At {
		return d.Usage
	}
	for hour, u := range d.hours.decode() {
		if d.At+int64(hour)*hourMicros >= at {
			sum.add(u)
		}
	}
	return sum
}

// hourlyUsage has, for each hour with any usage, the hour as a byte and then the four counts as varints.
type hourlyUsage []byte

func encodeHours(hours *[hoursPerDay]Usage) (encoded hourlyUsage) {
	for hour := range hours {
		if hours[hour] == (Usage{}) {
			continue
		}
		encoded = append(encoded, byte(hour))
		for _, count := range hours[hour].counts() {
			encoded = binary.AppendVarint(encoded, *count)
		}
	}
	return encoded
}

func (h hourlyUsage) decode() (hours [hoursPerDay]Usage) {
	for len(h) > 0 {
		hour := h[0] % hoursPerDay
		h = h[1:]
		for _, count := range hours[hour].counts() {
			var n int
			if *count, n = binary.Varint(h); n <= 0 {
				return hours
			}
			h = h[n:]
		}
	}
	return hours
}

// Usage returns the tenant's usage in each of n periods, and in all of them. The start and the length must be whole
// hours. The hour in which the tenant was last deleted is left out, since it holds the usage of the tenant before.
func (t Tenant) Usage(ctx context.Context, start time.Time, length time.Duration, n int) (each []Usage, all Usage, _ error) {
	from, width := start.UnixMicro(), length.Microseconds()
	wanted := period{max(from, t.since), from + int64(n)*width}
	each = make([]Usage, n)
	days := model.Span{Low: model.Place{At: dayOf(from).from}, High: model.Place{At: wanted.to}}
	err := t.h.eachUsage(ctx, usageByTenant, t.id, days, func(d *dayUsage) bool {
		for hour, u := range d.hours.decode() {
			if at := d.At + int64(hour)*hourMicros; wanted.holds(at) {
				each[(at-from)/width].add(u)
				all.add(u)
			}
		}
		return true
	})
	return each, all, err
}

// TenantDay is a tenant's usage on one day. Its Place has the day's start, and the tenant's id.
type TenantDay struct {
	model.Place
	Usage
}

// Usage lists the usage of the tenants in a scope. It is by day and then by tenant, both rising.
// It includes tenants that were deleted. A day is in the span if its start is.
func (h *History) Usage(ctx context.Context, scope tenancy.Scope, s model.Span) (paging.Page[TenantDay, model.Place], error) {
	return h.usageSince(ctx, scope, s, 0)
}

// Days is History.Usage without the hours up to the tenant's last deletion.
func (t Tenant) Days(ctx context.Context, s model.Span) (paging.Page[TenantDay, model.Place], error) {
	return t.h.usageSince(ctx, tenancy.Only(t.id), s.Since(dayOf(t.since).from), t.since)
}

func (h *History) usageSince(
	ctx context.Context, scope tenancy.Scope, s model.Span, from int64,
) (paging.Page[TenantDay, model.Place], error) {
	var found []TenantDay
	add := func(d *dayUsage) bool {
		if !scope.Includes(d.tenant) {
			return true
		}
		if place := (model.Place{At: d.At, ID: d.tenant}); len(found) == 0 || found[len(found)-1].Place != place {
			found = append(found, TenantDay{Place: place})
		}
		found[len(found)-1].add(d.since(from))
		return len(found) <= s.Limit
	}
	s = s.Since(h.cfg.horizon(usage))
	if s.Low.ID != "" {
		s.Low.ID += "!" // past each usageID of that tenant
	}
	var err error
	if !scope.IsMany() {
		err = h.eachUsage(ctx, usageByTenant, scope.Tenant(), s, add)
	} else {
		end := min(s.High.At, time.Now().Add(maxAhead).UnixMicro())
		for day := s.Low.At / dayMicros; day*dayMicros < end && len(found) <= s.Limit && err == nil; day++ {
			err = h.eachUsage(ctx, usageByDay, day, s, add)
		}
	}
	return paging.Cut(found, s.Limit, func(d *TenantDay) model.Place { return d.Place }), err
}

// eachUsage visits the rows of a span in rising order, until visit returns false.
func (h *History) eachUsage(ctx context.Context, ix *index, key any, s model.Span, visit func(*dayUsage) bool) error {
	s.Rising, s.Limit = true, usageBatchRows
	for {
		found, err := scan[dayUsage](ctx, h, ix, s, key)
		for i := range found {
			if !visit(&found[i]) {
				return nil
			}
			s.Low = found[i].Place
		}
		if err != nil || len(found) < s.Limit {
			return err
		}
	}
}
