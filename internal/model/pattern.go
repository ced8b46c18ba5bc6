package model

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// MaxNameBytes limits a tenant id, an event id and an event type.
const MaxNameBytes = 128

// AnyTenant is no tenant's id, since whoever writes it means all of them.
const AnyTenant = "*"

// ParseTenant checks a tenant id and drops the space around it.
func ParseTenant(s string) (string, error) {
	s, err := ParseStoredTenant(s)
	if s == AnyTenant {
		return s, errors.New(`must name one tenant, and "*" is no wildcard; a broadcast reaches all tenants`)
	}
	return s, err
}

// ParseStoredTenant is ParseTenant for an id that version 1 may have stored, which also took AnyTenant.
func ParseStoredTenant(s string) (string, error) {
	s = strings.TrimSpace(s)
	return s, checkName(s, "")
}

// ParseEventType checks an event type and drops the space around it.
func ParseEventType(s string) (string, error) {
	s = strings.TrimSpace(s)
	return s, checkName(s, "*")
}

// CheckEventID checks an event id. It may hold no dot, because dots separate
// the parts of the text that is signed.
func CheckEventID(s string) error { return checkName(s, ".") }

func checkName(s, forbidden string) error {
	if s == "" {
		return errors.New("must not be empty")
	}
	if len(s) > MaxNameBytes {
		return fmt.Errorf("must be at most %d characters", MaxNameBytes)
	}
	for _, r := range s {
		if r <= ' ' || r > '~' {
			return fmt.Errorf("must be printable ASCII without spaces, but holds %+q", r)
		}
	}
	if forbidden != "" && strings.Contains(s, forbidden) {
		return fmt.Errorf("must not hold %q", forbidden)
	}
	return nil
}

// MaxChannels limits the channels of an event, and those of an endpoint.
const MaxChannels = 10

// ParseChannel checks a channel's name and drops the space around it.
func ParseChannel(s string) (string, error) {
	s = strings.TrimSpace(s)
	return s, checkName(s, "*")
}

// maxWildcards keeps the matching of a pattern quick.
const maxWildcards = 4

var repeatedWildcards = regexp.MustCompile(`\*\*+`)

// ParsePattern checks a subscription: an event type in which each "*" stands for any text, as in "order.*" and
// "*.created". Other notations write "**" for that, which comes back as "*".
func ParsePattern(s string) (string, error) {
	s = repeatedWildcards.ReplaceAllLiteralString(strings.TrimSpace(s), "*")
	switch {
	case strings.Count(s, "*") > maxWildcards:
		return "", fmt.Errorf(`may hold "*" at most %d times`, maxWildcards)
	case strings.HasPrefix(s, ".*"), strings.Contains(s, `\.`):
		return "", errors.New(`looks like a regular expression: write "*" for any text, as in "order.*" or "*.created"`)
	}
	return s, checkName(strings.TrimSuffix(s, ".*"), "")
}

// Matches reports whether any of the patterns covers the event type.
// A wildcard covers any number of levels, and letter case does not matter.
func Matches(patterns []string, eventType string) bool {
	for _, p := range patterns {
		if matches(p, eventType) {
			return true
		}
	}
	return false
}

func matches(pattern, name string) bool {
	prefix, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return strings.EqualFold(pattern, name)
	}
	if len(name) < len(prefix) || !strings.EqualFold(prefix, name[:len(prefix)]) {
		return false
	}
	if rest == "" {
		return true
	}
	// The earliest place for each middle part leaves the most room for the others.
	rest, name = strings.ToLower(rest), strings.ToLower(name[len(prefix):])
	for {
		middle, after, more := strings.Cut(rest, "*")
		if !more {
			return strings.HasSuffix(name, rest)
		}
		var found bool
		if _, name, found = strings.Cut(name, middle); !found {
			return false
		}
		rest = after
	}
}
