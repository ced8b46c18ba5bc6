package model

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestParseDuration(t *testing.T) {
	for in, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "15s": 15 * time.Second, "2m": 2 * time.Minute, "24h": day, "3d": 3 * day, "250ms": 250 * time.Millisecond,
		" 3 D\r\n": 3 * day, "1d 12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "0.7d": 1008 * time.Minute, "1H30M": 90 * time.Minute,
	} {
		if got, err := ParseDuration(in); err != nil || got != want {
			t.Errorf("ParseDuration(%q) = %s, %v; want %s", in, got, err, want)
		}
	}
	for cause, inputs := range map[string][]string{
		"a number and a unit": {"", " ", "15", "-5s", "d", "1w", "1,5s", "1e3s", "soon", "1h2d"},
		"too long":            {"106752d", "9999999h", "106751d24h"},
	} {
		for _, in := range inputs {
			if _, err := ParseDuration(in); !says(err, cause) {
				t.Errorf("ParseDuration(%q): %v; want %q", in, err, cause)
			}
		}
	}
}

func TestDurationText(t *testing.T) {
	for _, text := range []string{"0s", "250ms", "15s", "1m30s", "90m", "24h", "36h", "3d"} {
		var d Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || d.String() != text {
			t.Errorf("%s reads back as %s, %v", text, d, err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]time.Duration{1, time.Millisecond, time.Minute, time.Hour, day}).Draw(t, "unit")
		want := unit * time.Duration(rapid.Int64Range(0, math.MaxInt64/2/int64(unit)).Draw(t, "count"))
		if got, err := ParseDuration(Duration(want).String()); err != nil || got != want {
			t.Fatalf("%s reads back as %s, %v", Duration(want), got, err)
		}
	})
}

func TestParseInstant(t *testing.T) {
	for want, inputs := range map[string][]string{
		"2026-11-02T09:15:00Z": {
			"2026-11-02T09:15:00Z", " 2026-11-02t09:15:00z\r\n", "2026-11-02T09:15Z", "2026-11-02 09:15:00 UTC", "2026-11-02 09:15:00 +0000 UTC",
			"2026-11-02T14:45:00+05:30", "2026-11-02T14:45:00+0530", "2026-11-02 10:15:00+01", "2026-11-01T23:15:00-10:00",
			"Mon, 02 Nov 2026 09:15:00 GMT", "mon, 2 nov 2026 10:15:00 +0100", "1793610900",
		},
		"2026-11-02T09:15:00.25Z": {
			"2026-11-02T09:15:00.250Z", "2026-11-02T09:15:00,25Z", "2026-11-02T09:15:00.250000000000Z",
			"1793610900.25", "1793610900250", "1793610900250.0", "1793610900250000", "1793610900250000000",
		},
		"2026-11-02T00:00:00Z": {"2026-11-02"},
	} {
		for _, in := range inputs {
			if got, err := ParseInstant(in); err != nil || got.Format(time.RFC3339Nano) != want || got.Location() != time.UTC {
				t.Errorf("ParseInstant(%q) = %s, %v; want %s", in, got, err, want)
			}
		}
	}
	for cause, inputs := range map[string][]string{
		"no time zone":   {"2026-11-02T09:15:00", "2026-11-02 09:15"},
		"must be a time": {"", "now", "2026", "20261102", "01/02/2026", "2026-02-30", "2026-11-02T25:00:00Z", "2026-11-02 09:15:00 CST", "-1793610900"},
	} {
		for _, in := range inputs {
			if _, err := ParseInstant(in); !says(err, cause) {
				t.Errorf("ParseInstant(%q): %v; want %q", in, err, cause)
			}
		}
	}
}

func TestMillisNeverCutAWaitShort(t *testing.T) {
	for d, want := range map[time.Duration]time.Duration{
		0: 0, 1: time.Millisecond, time.Second: time.Second, time.Second + 1: 1001 * time.Millisecond, -time.Second: -time.Second,
	} {
		if got := sampleTime.Add(d).Sub(sampleTime); got != want {
			t.Errorf("adding %s adds %s, want %s", d, got, want)
		}
	}
	if got := MillisOf(sampleTime.Time().Add(time.Millisecond - 1)); got != sampleTime {
		t.Errorf("MillisOf rounds to %d, want %d", got, sampleTime)
	}
}
