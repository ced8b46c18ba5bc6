package service

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"hooklane/controlplane/history"
	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/internal/model"
)

const defaultPageRows = 50

// PageQuery asks for one page of a list.
type PageQuery struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"250" default:"50"`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
}

func (q PageQuery) rows() int { return cmp.Or(q.Limit, defaultPageRows) }

// Page is a part of a list.
type Page[T any] struct {
	Data       []T     `json:"data" nullable:"false"`
	NextCursor *string `json:"next_cursor" doc:"Null on the last page. A page that is short, or empty, need not be the last."`
}

// position is where a list goes on from: after a row's serial number, a tenant's id, or a row's time and id, or at an offset in
// each partition of a topic. A cursor is the text of a position. Callers keep cursors across upgrades, so that text
// is a stored format.
type position interface {
	int64 | string | model.Place | history.FeedPosition
}

// encodeCursor returns nil for a nil position, which is the end of a list.
func encodeCursor[P position](at *P) *string {
	if at == nil {
		return nil
	}
	var text []byte
	switch at := any(*at).(type) {
	case int64:
		return new(strconv.FormatInt(at, 10))
	case string:
		text = []byte(at)
	case model.Place:
		text = fmt.Appendf(nil, "%d %s", at.At, at.ID)
	case history.FeedPosition:
		text, _ = json.Marshal(at) // a map of integers cannot fail
	}
	return new(base64.RawURLEncoding.EncodeToString(text))
}

// decodeCursor returns the zero position for an empty cursor, which is the start of a list.
func decodeCursor[P position](cursor string) (at P, _ error) {
	if cursor == "" {
		return at, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	valid := err == nil && database.Storable(string(text))
	switch at := any(&at).(type) {
	case *int64:
		*at, err = strconv.ParseInt(cursor, 10, 64)
		valid = *at > 0
	case *string:
		*at, err = model.ParseStoredTenant(string(text))
	case *model.Place:
		micros, id, found := strings.Cut(string(text), " ")
		at.At, err = strconv.ParseInt(micros, 10, 64)
		at.ID, valid = id, valid && found
	case *history.FeedPosition:
		err = json.Unmarshal(text, at)
		valid = valid && *at != nil
	}
	if err != nil || !valid {
		return at, badCursor()
	}
	return at, nil
}

func badCursor() *Error {
	return invalidf("cursor", "must be the next_cursor of an earlier page of this list")
}

func showPage[R, T any, P position](p paging.Page[R, P], show func(*R) T) Page[T] {
	return Page[T]{showAll(p.Rows, show), encodeCursor(p.Next)}
}

// showAll never returns nil, so that an empty list is not shown as null.
func showAll[R, T any](rows []R, show func(*R) T) []T {
	shown := make([]T, len(rows))
	for i := range rows {
		shown[i] = show(&rows[i])
	}
	return shown
}

// span selects the page's rows in a list that is sorted by time, newest first, within the window [since, until).
func (q PageQuery) span(since, until timeBound) (s model.Span, err error) {
	s = model.Everything(q.rows())
	if s.Low.At, err = since.micros(s.Low.At); err != nil {
		return s, err
	}
	if s.High.At, err = until.micros(s.High.At); err != nil {
		return s, err
	}
	if s.Low.At > s.High.At {
		return s, invalidf(since.name, "must not be after %s", until.name)
	}
	if q.Cursor == "" {
		return s, nil
	}
	after, err := decodeCursor[model.Place](q.Cursor)
	return s.Past(after), err
}
