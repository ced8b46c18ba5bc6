package model

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	unixForm = regexp.MustCompile(`^(\d{9,19})(?:\.(\d+))?$`)
	isoForm  = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ]+(\d\d:\d\d)(:\d\d(?:[.,]\d+)?)? *(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?(?: UTC)?)?$`)

	errNoZone     = errors.New("has no time zone: add Z for UTC, or an offset such as +02:00")
	errNotInstant = errors.New("must be a time such as 2026-11-02T09:15:00Z, a date, or Unix seconds")
)

// ParseInstant reads a point in time as people and databases write it: RFC 3339
// and its looser spellings, a date alone (midnight UTC), an HTTP date, or a Unix
// time in seconds, milliseconds, microseconds or nanoseconds. The result is in UTC.
func ParseInstant(text string) (time.Time, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if m := unixForm.FindStringSubmatch(text); m != nil {
		return parseUnix(m[1], m[2])
	}
	if m := isoForm.FindStringSubmatch(text); m != nil {
		return parseISO(m[1], m[2], m[3], m[4])
	}
	for _, layout := range []string{"Mon, 2 Jan 2006 15:04:05 GMT", "Mon, 2 Jan 2006 15:04:05 -0700"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, errNotInstant
}

// parseUnix tells the unit by the size: from 1973 to 5138, each unit has a range of its own.
func parseUnix(whole, fraction string) (time.Time, error) {
	for len(whole) > 11 {
		cut := len(whole) - 3
		whole, fraction = whole[:cut], whole[cut:]+fraction
	}
	seconds, err1 := strconv.ParseInt(whole, 10, 64)
	nanos, err2 := strconv.ParseInt((fraction + "000000000")[:9], 10, 64)
	return time.Unix(seconds, nanos).UTC(), errors.Join(err1, err2)
}

func parseISO(date, clock, seconds, zone string) (time.Time, error) {
	switch {
	case clock == "":
		clock, zone = "00:00", "Z"
	case zone == "":
		return time.Time{}, errNoZone
	case zone[0] != '+' && zone[0] != '-':
		zone = "Z"
	default:
		zone = (strings.Replace(zone, ":", "", 1) + "00")[:len("+0000")]
	}
	if seconds == "" {
		seconds = ":00"
	}
	t, err := time.Parse("2006-01-02 15:04:05Z0700", date+" "+clock+seconds+zone)
	if err != nil {
		return time.Time{}, errNotInstant
	}
	return t.UTC(), nil
}
