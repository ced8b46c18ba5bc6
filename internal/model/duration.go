package model

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Duration is a time.Duration that is written "15s", "2m", "24h" or "3d".
type Duration time.Duration

var durationForm = regexp.MustCompile(`^(?:(\d+(?:\.\d+)?)d)?((?:\d+(?:\.\d+)?(?:h|m|s|ms|us|µs|ns))*)$`)

// ParseDuration reads a duration that is not negative, in any letter case and
// with any spacing.
func ParseDuration(text string) (time.Duration, error) {
	compact := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if compact == "0" {
		return 0, nil
	}
	parts := durationForm.FindStringSubmatch(compact)
	if parts == nil || compact == "" {
		return 0, fmt.Errorf("%q is not a duration: write a number and a unit, such as 15s, 2m, 24h or 3d", text)
	}
	days, _ := strconv.ParseFloat("0"+parts[1], 64) // the form admits only numbers; too large is +Inf
	rest, err := time.ParseDuration("0s" + parts[2])
	if err != nil || days*float64(day)+float64(rest) >= math.MaxInt64 {
		return 0, fmt.Errorf("%q is too long a duration", text)
	}
	return time.Duration(days*float64(day)) + rest, nil
}

// String writes d in the largest unit that keeps it whole.
func (d Duration) String() string {
	switch t := time.Duration(d); {
	case t > day && t%day == 0:
		return fmt.Sprintf("%dd", t/day)
	case t > 0 && t%time.Hour == 0:
		return fmt.Sprintf("%dh", t/time.Hour)
	case t > 0 && t%time.Minute == 0:
		return fmt.Sprintf("%dm", t/time.Minute)
	default:
		return t.String()
	}
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	t, err := ParseDuration(string(text))
	*d = Duration(t)
	return err
}
