package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/history"
	"hooklane/controlplane/paging"
	"hooklane/internal/model"
)

const (
	day = 24 * time.Hour
	// usageDays are shown by default.
	usageDays = 30
	// exportRows is the size of a page of ExportUsage.
	exportRows = 5000
)

// UsageCounts counts what a tenant has published, and what was sent for it.
type UsageCounts struct {
	Events    int64 `json:"events" doc:"Each time that one was published, whether or not an endpoint took it."`
	Bytes     int64 `json:"bytes" doc:"The size of those events, as published."`
	Attempts  int64 `json:"attempts"`
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
}

func showUsage(u history.Usage) UsageCounts {
	return UsageCounts{u.Events, u.Bytes, u.Attempts, u.Succeeded, u.Attempts - u.Succeeded}
}

// TenantStats counts a tenant's events and attempts, in all and for each period.
type TenantStats struct {
	Interval string         `json:"interval" enum:"hour,day"`
	Total    TenantPeriod   `json:"total"`
	Data     []TenantPeriod `json:"data" nullable:"false" doc:"Newest first."`
}

// TenantPeriod counts from a time on.
type TenantPeriod struct {
	Start time.Time `json:"start"`
	UsageCounts
	SuccessRate *float64 `json:"success_rate" doc:"From 0 to 1. Null if there were no attempts."`
}

func showTenantPeriod(start time.Time, u history.Usage) TenantPeriod {
	return TenantPeriod{start, showUsage(u), successRate(u.Succeeded, u.Attempts)}
}

// TenantStatsQuery selects the periods of the statistics of the tenant with an ID.
type TenantStatsQuery struct {
	ID       string `path:"id"`
	Interval string `query:"interval" choices:"hour,day" doc:"In UTC; hour by default."`
	Since    string `query:"since" doc:"By default 24 hours or 30 days before until. The period that holds it counts whole."`
	Until    string `query:"until" doc:"By default now."`
}

// TenantStats returns a tenant's counts since it was last deleted.
func (s History) TenantStats(ctx context.Context, by auth.Caller, q TenantStatsQuery) (TenantStats, error) {
	return run(ctx, s.core, by, OpGetTenantStats, q, func(ctx context.Context, c *call) (none TenantStats, _ error) {
		id, badID := visibleTenant(c, q.ID)
		interval, badInterval := choice("interval", cmp.Or(q.Interval, "hour"), "hour", "day")
		if err := cmp.Or(badID, badInterval); err != nil {
			return none, err
		}
		length := intervals[interval].length
		start, n, err := StatsQuery(q).periods(length, intervals[interval].periods)
		if err != nil {
			return none, err
		}
		t, err := tenantHistory(ctx, c, id)
		if err != nil {
			return none, err
		}
		each, all, err := t.Usage(ctx, start, length, n)
		shown := TenantStats{Interval: interval, Total: showTenantPeriod(start, all)}
		for i, u := range slices.Backward(each) {
			shown.Data = append(shown.Data, showTenantPeriod(start.Add(time.Duration(i)*length), u))
		}
		return shown, err
	})
}

// DayUsage is a tenant's usage on one day.
type DayUsage struct {
	Day    string `json:"day" format:"date" doc:"In UTC."`
	Tenant string `json:"tenant"`
	UsageCounts
}

// UsageQuery selects days.
type UsageQuery struct {
	PageQuery
	Since string `query:"since" doc:"By default 29 days before today. The day that holds it counts whole."`
	Until string `query:"until" doc:"Days that begin at this time or later are left out."`
}

// Usage lists the usage of the call's tenant, or of all tenants. It is by day, oldest first, and then by tenant.
func (s History) Usage(ctx context.Context, by auth.Caller, q UsageQuery) (Page[DayUsage], error) {
	return s.usage(ctx, by, q, q.rows())
}

// ExportUsage is Usage with long pages, for a caller that reads them all.
func (s History) ExportUsage(ctx context.Context, by auth.Caller, q UsageQuery) (Page[DayUsage], error) {
	return s.usage(ctx, by, q, exportRows)
}

func (s History) usage(ctx context.Context, by auth.Caller, q UsageQuery, limit int) (Page[DayUsage], error) {
	return run(ctx, s.core, by, OpListUsage, q, func(ctx context.Context, c *call) (none Page[DayUsage], _ error) {
		span, err := q.days()
		if err != nil {
			return none, err
		}
		span.Limit = limit
		var found paging.Page[history.TenantDay, model.Place]
		if by.IsOperator() {
			found, err = c.History.Usage(ctx, by.Scope(), span)
		} else { // the id may have been another tenant's before
			var t history.Tenant
			if t, err = tenantHistory(ctx, c, c.tenant); err == nil {
				found, err = t.Days(ctx, span)
			}
		}
		return showPage(found, func(d *history.TenantDay) DayUsage {
			return DayUsage{timeOf(d.At).Format(time.DateOnly), d.ID, showUsage(d.Usage)}
		}), err
	})
}

func (q UsageQuery) days() (model.Span, error) {
	span, err := PageQuery{}.span(timeBound{"since", q.Since}, timeBound{"until", q.Until})
	after, badCursor := decodeCursor[model.Place](q.Cursor)
	if err := cmp.Or(err, badCursor); err != nil {
		return span, err
	}
	if q.Since == "" {
		span.Low.At = min(time.Now().UnixMicro(), span.High.At-1) - ((usageDays - 1) * day).Microseconds()
	}
	span.Low.At, span.Rising = timeOf(span.Low.At).Truncate(day).UnixMicro(), true
	return span.Past(after), nil
}
