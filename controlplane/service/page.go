package service

import (
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/paging"
	"hooklane/internal/model"
)

// Page is a part of a list.
type Page[T any] struct {
	Data       []T     `json:"data" nullable:"false"`
	NextCursor *string `json:"next_cursor" doc:"Null on the last page. A page that is short, or empty, need not be the last."`
}

func showAll[R, T any](rows []R, show func(*R) T) []T {
	shown := make([]T, len(rows))
	for i := range rows {
		shown[i] = show(&rows[i])
	}
	return shown
}

func showPage[R, T any](p paging.Page[R, model.Place], show func(*R) T) *reply[Page[T]] {
	return &reply[Page[T]]{Page[T]{Data: showAll(p.Rows, show), NextCursor: cursorOf(p.Next)}}
}

func cursorOf(p *model.Place) *string {
	if p == nil {
		return nil
	}
	return new(base64.RawURLEncoding.EncodeToString([]byte(strconv.FormatInt(p.At, 10) + " " + p.ID)))
}

func badCursor() *problem {
	return invalidf("cursor", "must be the next_cursor of an earlier page of this list")
}

// bound is a query parameter that holds a time, or is empty.
type bound struct{ name, text string }

// A + that was not escaped reaches us as a space.
var offsetWithoutSign = regexp.MustCompile(`(:\d\d(?:[.,]\d+)?) +(\d\d(?::?\d\d)?)$`)

// micros rounds up, so that a window keeps its meaning.
func (b bound) micros(absent int64) (int64, error) {
	if b.text == "" {
		return absent, nil
	}
	t, err := model.ParseInstant(offsetWithoutSign.ReplaceAllString(strings.TrimSpace(b.text), "$1+$2"))
	if err != nil {
		return 0, invalid(codeInvalid, b.name, err.Error())
	}
	return t.Add(time.Microsecond - 1).UnixMicro(), nil
}

// spanOf returns the newest rows of the window [since, until) that come after a cursor.
func spanOf(since, until bound, cursor string, limit int) (s model.Span, err error) {
	s = model.Everything(limit)
	if s.Low.At, err = since.micros(s.Low.At); err != nil {
		return s, err
	}
	if s.High.At, err = until.micros(s.High.At); err != nil {
		return s, err
	}
	if s.Low.At > s.High.At {
		return s, invalidf(since.name, "must not be after %s", until.name)
	}
	if cursor == "" {
		return s, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	at, id, found := strings.Cut(string(text), " ")
	if err != nil || !found || !database.Storable(id) {
		return s, badCursor()
	}
	p := model.Place{ID: id}
	if p.At, err = strconv.ParseInt(at, 10, 64); err != nil {
		return s, badCursor()
	}
	return s.Past(p), nil
}

// choice returns the option that a parameter names, or zero if it is empty.
func choice[T ~string](name, text string, options ...T) (T, error) {
	var names []string
	for _, option := range options {
		if string(option) == keyword(text) {
			return option, nil
		}
		names = append(names, string(option))
	}
	if text == "" {
		return "", nil
	}
	return "", invalidf(name, "must be one of %s", strings.Join(names, ", "))
}

func timeOf(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

func timeOrNull(m model.Millis) *time.Time {
	if m == 0 {
		return nil
	}
	return new(m.Time())
}
