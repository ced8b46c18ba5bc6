package kafka

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"hooklane/internal/stream"
)

const (
	cleanupPolicy     = "cleanup.policy"
	deleteRetentionMS = "delete.retention.ms"
	maxMessageBytes   = "max.message.bytes"
	retentionMS       = "retention.ms"

	// A record removes an older one only when it is this old. Otherwise a caller
	// that takes Ends and then reads up to them could miss both.
	compactionLag = 10 * time.Minute
	// Brokers clean only closed segments, so even a quiet topic must close them.
	segmentAge = 24 * time.Hour
)

// settings are a topic's, by their names on the broker.
type settings map[string]*string

func creationSettings(t stream.Topic, replicas int) settings {
	millis := func(d time.Duration) *string { return new(strconv.FormatInt(d.Milliseconds(), 10)) }
	s := settings{cleanupPolicy: new("delete"), "segment.ms": millis(segmentAge)}
	switch {
	case t.Compact:
		s[cleanupPolicy] = new("compact")
		s[deleteRetentionMS] = millis(stream.TombstoneRetention)
		s["min.compaction.lag.ms"] = millis(compactionLag)
	case t.Retention > 0:
		s[retentionMS] = millis(t.Retention)
		s["segment.ms"] = millis(min(t.Retention, segmentAge))
	default:
		s[retentionMS] = new("-1")
	}
	if t.MaxRecordBytes > 0 {
		s[maxMessageBytes] = new(strconv.Itoa(limitsFor(t.MaxRecordBytes).batchBytes))
	}
	if replicas == maxReplicas {
		s["min.insync.replicas"] = new("2") // or "all replicas" could mean the leader alone
	}
	return s
}

// review returns the settings that keep a topic from doing its job, and those
// that only narrow a margin.
func (s settings) review(want stream.Topic) (faults, doubts []error) {
	if policy := s[cleanupPolicy]; policy != nil {
		compacts, deletes := strings.Contains(*policy, "compact"), strings.Contains(*policy, "delete")
		if want.Compact && (deletes || !compacts) {
			faults = append(faults, fmt.Errorf("%s is %q, but must be compact, or old records that still count are deleted", cleanupPolicy, *policy))
		} else if !want.Compact && compacts {
			faults = append(faults, fmt.Errorf("%s is %q, but must be delete, or unread records that share a key are deleted", cleanupPolicy, *policy))
		}
	}
	if want.MaxRecordBytes > 0 {
		faults = s.atLeast(faults, maxMessageBytes, int64(limitsFor(want.MaxRecordBytes).batchBytes))
	}
	if want.Compact {
		return faults, s.atLeast(nil, deleteRetentionMS, stream.TombstoneRetention.Milliseconds())
	}
	return faults, s.atLeast(nil, retentionMS, want.Retention.Milliseconds())
}

func (s settings) atLeast(errs []error, name string, least int64) []error {
	if have, ok := s.number(name); ok && have < least {
		return append(errs, fmt.Errorf("%s is %d; raise it to %d or more", name, have, least))
	}
	return errs
}

// number reports false for a setting that is unset or unlimited.
func (s settings) number(name string) (int64, bool) {
	if s[name] == nil {
		return 0, false
	}
	n, err := strconv.ParseInt(*s[name], 10, 64)
	return n, err == nil && n >= 0
}
