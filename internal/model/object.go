package model

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// object appends a flat JSON object without allocating. Zero values are left out.
type object []byte

func beginObject(dst []byte, version int64) object {
	return strconv.AppendInt(append(dst, `{"v":`...), version, 10)
}

func (j object) end() []byte { return append(j, '}') }

func (j object) key(name string) object {
	return append(append(append(j, ',', '"'), name...), '"', ':')
}

// text adds any string.
func (j object) text(name, s string) object {
	if s == "" {
		return j
	}
	j, _ = jsontext.AppendQuote(j.key(name), s) // it replaces invalid UTF-8, and says so in the error
	return j
}

// word adds one of this package's constants, which need no escaping.
func (j object) word(name, s string) object {
	if s == "" {
		return j
	}
	return append(append(append(j.key(name), '"'), s...), '"')
}

func (j object) flag(name string, set bool) object {
	if !set {
		return j
	}
	return append(j.key(name), "true"...)
}

func (j object) number(name string, n int64) object {
	if n == 0 {
		return j
	}
	return j.always(name, n)
}

// always adds a number even if it is zero.
func (j object) always(name string, n int64) object { return strconv.AppendInt(j.key(name), n, 10) }

func (j object) time(name string, t time.Time) object {
	if t.IsZero() {
		return j
	}
	return append(t.UTC().AppendFormat(append(j.key(name), '"'), time.RFC3339Nano), '"')
}

func (j object) millis(name string, m Millis) object {
	if m == 0 {
		return j
	}
	return j.time(name, m.Time())
}
