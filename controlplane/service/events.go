package service

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"hooklane/controlplane/history"
	"hooklane/internal/model"
)

// maxPageBytes of payloads end a page early.
const maxPageBytes = 8 << 20

type eventListRequest struct {
	Tenant        string `header:"Hooklane-Tenant"`
	Limit         int    `query:"limit" minimum:"1" maximum:"250" default:"50"`
	Cursor        string `query:"cursor" doc:"The next_cursor of the page before."`
	Type          string `query:"type" doc:"Event types or prefixes such as order.*, separated by commas."`
	CreatedAfter  string `query:"created_after" doc:"Of created_at, this very time included. RFC 3339, a date or a Unix time."`
	CreatedBefore string `query:"created_before"`
	Delivered     string `query:"delivered" doc:"false: with a delivery that is pending or failed. true: with all delivered."`
	Order         string `query:"order" doc:"desc by created_at (the default), or asc for a feed in the order recorded, which always has a next_cursor."`
}

func (in *eventListRequest) filter() (f history.EventFilter, err error) {
	for text := range strings.FieldsSeq(strings.ReplaceAll(in.Type, ",", " ")) {
		pattern, err := model.ParsePattern(text)
		if err != nil {
			return f, invalid(codeInvalid, "type", err.Error())
		}
		f.Types = append(f.Types, pattern)
	}
	if in.Type != "" && f.Types == nil {
		return f, invalidf("type", "must name an event type")
	}
	delivered, err := choice("delivered", in.Delivered, "true", "false")
	if delivered != "" {
		f.Delivered = new(delivered == "true")
	}
	return f, err
}

func (in *eventListRequest) span(cursor string) (model.Span, error) {
	return spanOf(bound{"created_after", in.CreatedAfter}, bound{"created_before", in.CreatedBefore}, cursor, in.Limit)
}

// eventPage is some events, and the cursor that follows the first n of them.
type eventPage struct {
	events []history.Event
	after  func(n int) *string
}

func (s *Server) listEvents(ctx context.Context, in *eventListRequest) (*verbatim, error) {
	filter, err := in.filter()
	if err != nil {
		return nil, err
	}
	find := newestEvents
	if order, err := choice("order", in.Order, "desc", "asc"); err != nil {
		return nil, err
	} else if order == "asc" && filter.Delivered != nil {
		return nil, invalidf("delivered", "cannot be used with order=asc: a feed passes each event once, mostly before its deliveries have ended")
	} else if order == "asc" {
		find = nextInFeed
	}
	t, err := s.tenantHistory(ctx, in.Tenant)
	if err != nil {
		return nil, err
	}
	found, err := find(ctx, t, filter, in)
	if err != nil {
		return nil, err
	}
	contents, err := s.loadContents(ctx, t, found.events, maxPageBytes)
	if err != nil {
		return nil, err
	}
	text, ids := []byte(`{"data":[`), make([]string, len(contents))
	for i, content := range contents {
		if ids[i] = found.events[i].ID; i > 0 {
			text = append(text, ',')
		}
		text = appendEvent(text, &found.events[i], content.Body())
	}
	if len(ids) > 0 {
		err = s.cfg.Store.Audit.Record(ctx, in.Tenant, "", strings.Join(ids, " "))
	}
	cursor := "null"
	if next := found.after(len(contents)); next != nil {
		cursor = `"` + *next + `"`
	}
	return verbatimJSON(fmt.Appendf(text, `],"next_cursor":%s}`, cursor)), err
}

func newestEvents(ctx context.Context, t history.Tenant, f history.EventFilter, in *eventListRequest) (eventPage, error) {
	span, err := in.span(in.Cursor)
	if err != nil {
		return eventPage{}, err
	}
	found, err := t.ByCreation(ctx, f, span)
	return eventPage{found.Rows, func(n int) *string {
		if n < len(found.Rows) {
			return cursorOf(new(found.Rows[n-1].CreationPlace()))
		}
		return cursorOf(found.Next)
	}}, err
}

func nextInFeed(ctx context.Context, t history.Tenant, f history.EventFilter, in *eventListRequest) (eventPage, error) {
	span, err := in.span("")
	if err != nil {
		return eventPage{}, err
	}
	from := history.FeedPosition{}
	if in.Cursor != "" {
		if text, err := base64.RawURLEncoding.DecodeString(in.Cursor); err != nil || json.Unmarshal(text, &from) != nil || from == nil {
			return eventPage{}, badCursor()
		}
	}
	to := maps.Clone(from)
	events, err := t.Feed(ctx, f, span, to)
	return eventPage{events, func(n int) *string {
		if n < len(events) {
			to = from
			for i := range n {
				to.Pass(&events[i])
			}
		}
		text, _ := json.Marshal(to) // of numbers
		return new(base64.RawURLEncoding.EncodeToString(text))
	}}, err
}
