package model

import (
	"errors"
	"fmt"
	"strings"
)

// MaxNameBytes limits a tenant id, an event id and an event type.
const MaxNameBytes = 128

// ParseTenant checks a tenant id and drops the space around it.
func ParseTenant(s string) (string, error) {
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

// ParsePattern checks a subscription: an event type, a prefix such as
// "order.*", or "*".
func ParsePattern(s string) (string, error) {
	s = strings.TrimSpace(s)
	if s == "*" {
		return s, nil
	}
	name := strings.TrimSuffix(s, ".*")
	if strings.Contains(name, "*") {
		return "", errors.New(`may hold "*" only alone or after the last dot, as in "order.*"`)
	}
	return s, checkName(name, "")
}

// Matches reports whether any of the patterns covers the event type. A prefix
// covers every depth below it, and letter case does not matter.
func Matches(patterns []string, eventType string) bool {
	for _, p := range patterns {
		name := eventType
		if prefix, wild := strings.CutSuffix(p, "*"); wild && len(name) > len(prefix) {
			p, name = prefix, name[:len(prefix)]
		}
		if strings.EqualFold(p, name) {
			return true
		}
	}
	return false
}
