package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/task"
)

const (
	pollInterval = time.Second
	callInterval = 100 * time.Millisecond // leaves a tenant's key some of its 1,000 calls a minute

	// overlap is the longest attempt, and room for nodes' clocks to differ.
	overlap     = 45 * time.Second
	maxInWindow = 10_000
	maxFollowed = 100
)

// Tail prints attempts as they come.
type Tail struct {
	Endpoints  []id     `arg:"" optional:"" name:"endpoint" help:"By default, all of the tenant's, new ones too."`
	Since      timeFlag `default:"1m" placeholder:"TIME" help:"Begin at this time, or this long ago."`
	FailedOnly bool     `help:"Leave out the attempts that succeeded."`
	TenantFlags
}

// follower reads one endpoint's attempts.
//
// Attempts are listed by when they began, but are stored when they end, or at any time later. So the follower
// reads a window of time again and again. The window moves by the attempts that it has seen, and not by the
// clock, since no attempt that is still to come began long before those.
type follower struct {
	floor, newest time.Time
	seen          map[string]time.Time // from floor on
}

// Run is kong's hook.
func (t *Tail) Run(ctx context.Context, c *Console, api *client.Client) error {
	followers := map[id]*follower{}
	var outage outageTolerance
	for {
		calls, err := t.round(ctx, c, api, followers)
		err = outage.check(c, err)
		if err == nil {
			err = task.Sleep(ctx, max(pollInterval, time.Duration(calls)*callInterval))
		}
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (t *Tail) round(ctx context.Context, c *Console, api *client.Client, followers map[id]*follower) (calls int, err error) {
	ids, err := t.endpoints(ctx, api)
	if err != nil {
		return 0, err
	}
	for _, endpoint := range ids {
		if followers[endpoint] == nil {
			followers[endpoint] = &follower{floor: t.Since.at, seen: map[string]time.Time{}}
		}
	}
	var fresh []gjson.Result
	for endpoint, f := range followers {
		var found []gjson.Result
		found, err = t.poll(ctx, c, api, endpoint, f)
		// A deleted endpoint may have attempts to come, so it goes only with its tenant, or for want of room.
		e, refused := errors.AsType[*client.Error](err)
		if !slices.Contains(ids, endpoint) &&
			(refused && e.Status == http.StatusNotFound || err == nil && len(followers) > maxFollowed) {
			delete(followers, endpoint)
			err = nil
		}
		fresh = append(fresh, found...)
		calls += 1 + len(f.seen)/client.PageRows
		if err != nil {
			break
		}
	}
	slices.SortStableFunc(fresh, func(a, b gjson.Result) int { return startOf(a).Compare(startOf(b)) })
	for _, a := range fresh {
		if err := c.result(t.JSON, a, "%s  %s  %s  #%-2d %s",
			textOf(a.Get("started_at")), a.Get("endpoint_id"), a.Get("event_id"), a.Get("number").Int(),
			describeAttempt(a)); err != nil {
			return calls, err
		}
	}
	return calls, err
}

func (t *Tail) endpoints(ctx context.Context, api *client.Client) (ids []id, _ error) {
	if len(t.Endpoints) > 0 {
		return t.Endpoints, nil
	}
	for e, err := range api.Rows(ctx, endpointsPath, nil) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, id(e.Get("id").Str))
		if len(ids) > maxFollowed {
			return nil, fmt.Errorf("there are over %d endpoints to follow: name some, or give --tenant", maxFollowed)
		}
	}
	return ids, nil
}

// poll returns the attempts that f has not seen. After an error, f is as it was.
func (t *Tail) poll(
	ctx context.Context, c *Console, api *client.Client, endpoint id, f *follower,
) (fresh []gjson.Result, _ error) {
	query := url.Values{"since": {formatTime(f.floor)}}
	if t.FailedOnly {
		query.Set("status", "failed")
	}
	// Only an earlier poll counts: this one may pass a place just before a row lands there.
	floor, read := f.newest.Add(-overlap), 0
	for a, err := range api.Rows(ctx, endpoint.under(endpointsPath)+"/attempts", query) {
		if err != nil {
			return nil, err
		}
		read++
		if read > maxInWindow {
			floor = later(floor, startOf(a).Add(time.Microsecond))
			c.note("%s has too many attempts to follow: some from before %s may be left out. Try --failed-only",
				endpoint, formatTime(floor))
			break
		}
		if _, seen := f.seen[a.Get("id").Str]; !seen {
			fresh = append(fresh, a)
		}
	}
	for _, a := range fresh {
		f.seen[strings.Clone(a.Get("id").Str)], f.newest = startOf(a), later(f.newest, startOf(a))
	}
	f.floor = later(f.floor, floor)
	maps.DeleteFunc(f.seen, func(_ string, at time.Time) bool { return at.Before(f.floor) })
	return fresh, nil
}

func startOf(attempt gjson.Result) time.Time { return attempt.Get("started_at").Time() }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// outageTolerance lets a command that polls sit out an outage, once the API has answered it.
type outageTolerance struct{ answered, failing bool }

// check returns only an error that should end the command.
func (p *outageTolerance) check(c *Console, err error) error {
	switch {
	case err == nil && p.failing:
		c.note("the API answers again")
	case err == nil:
	case !p.answered || !client.IsTransient(err):
		return err
	case !p.failing:
		c.note("still trying: %v", err)
	}
	p.answered, p.failing = true, err != nil
	return nil
}
