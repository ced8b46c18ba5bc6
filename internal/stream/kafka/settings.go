package kafka

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"hooklane/internal/stream"
)

const (
	cleanupPolicy      = "cleanup.policy"
	deleteRetentionMS  = "delete.retention.ms"
	maxMessageBytes    = "max.message.bytes"
	minCompactionLagMS = "min.compaction.lag.ms"
	retentionBytes     = "retention.bytes"
	retentionMS        = "retention.ms"
	segmentBytes       = "segment.bytes"
	segmentMS          = "segment.ms"
	uncleanElection    = "unclean.leader.election.enable"

	// A record removes an older one only when it is this old. Otherwise a caller
	// that takes Ends and then reads up to them could miss both.
	compactionLag = 10 * time.Minute
	// Brokers clean only closed segments, so even a quiet topic must close them.
	segmentAge = 24 * time.Hour

	// A reader of a topic with churn wades through its open segment, and through
	// the closed ones that have yet to be cleaned. These bound both.
	churnSegmentBytes = 32 << 20 // must hold the largest batch
	churnSegmentAge   = 10 * time.Minute
	churnDirtyRatio   = "0.2"
)

// settings are a topic's, by their names on the broker.
type settings map[string]*string

func creationSettings(t stream.Topic, replicas int) settings {
	millis := func(d time.Duration) *string { return new(strconv.FormatInt(d.Milliseconds(), 10)) }
	s := settings{cleanupPolicy: new("delete"), segmentMS: millis(segmentAge)}
	switch {
	case t.Compact:
		s[cleanupPolicy] = new("compact")
		s[deleteRetentionMS] = millis(stream.TombstoneRetention)
		if t.Churn {
			s[segmentBytes], s[segmentMS] = new(strconv.Itoa(churnSegmentBytes)), millis(churnSegmentAge)
			s["min.cleanable.dirty.ratio"] = new(churnDirtyRatio)
		}
		s[minCompactionLagMS] = millis(compactionLag)
	case t.Retention > 0:
		s[retentionMS] = millis(t.Retention)
		s[segmentMS] = millis(min(t.Retention, segmentAge))
	default:
		s[retentionMS] = new("-1")
	}
	if !t.Compact {
		s[retentionBytes] = new("-1") // a broker's default could cut the retention short
	}
	if t.MaxRecordBytes > 0 {
		s[maxMessageBytes] = new(strconv.Itoa(limitsFor(t.MaxRecordBytes).batchBytes))
	}
	if replicas >= safeReplicas {
		s["min.insync.replicas"] = new("2") // or "all replicas" could mean the leader alone
	}
	return s
}

// arguments spells the settings as kafka-topics.sh takes them.
func (s settings) arguments() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		words = append(words, "--config", name+"="+*s[name])
	}
	return strings.Join(words, " ")
}

// checkPolicy returns an error if the broker would delete records that still count.
func (s settings) checkPolicy(want stream.Topic) error {
	policy := s[cleanupPolicy]
	if policy == nil {
		return nil
	}
	compacts, deletes := strings.Contains(*policy, "compact"), strings.Contains(*policy, "delete")
	if want.Compact && (deletes || !compacts) {
		return fmt.Errorf("%s is %q, but must be compact, or old records that still count are deleted", cleanupPolicy, *policy)
	} else if !want.Compact && compacts {
		return fmt.Errorf("%s is %q, but must be delete, or unread records that share a key are deleted", cleanupPolicy, *policy)
	}
	return nil
}

// review returns the settings that keep a topic from doing its job, and those
// that only narrow a margin or are the platform's choice.
func (s settings) review(want stream.Topic) (faults, doubts []error) {
	faults, doubts = s.checkLimits(want)
	if want.Foreign {
		faults, doubts = nil, append(faults, doubts...)
	}
	if err := s.checkPolicy(want); err != nil && want.Foreign && !want.Written {
		doubts = append(doubts, err)
	} else if err != nil {
		faults = append(faults, err)
	}
	return faults, doubts
}

func (s settings) checkLimits(want stream.Topic) (faults, doubts []error) {
	if want.MaxRecordBytes > 0 {
		faults = s.atLeast(faults, maxMessageBytes, int64(limitsFor(want.MaxRecordBytes).batchBytes))
	}
	if unclean := s[uncleanElection]; unclean != nil && *unclean == "true" {
		doubts = append(doubts, fmt.Errorf("%s is true, so a failover can lose acknowledged records", uncleanElection))
	}
	if want.Compact {
		faults = s.atLeast(faults, deleteRetentionMS, stream.TombstoneRetention.Milliseconds())
		doubts = s.atLeast(doubts, minCompactionLagMS, compactionLag.Milliseconds())
		if have, _ := s.number(segmentBytes); want.Churn && have > 4*churnSegmentBytes {
			doubts = append(doubts, fmt.Errorf("%s is %d; lower it to %d, or taking over a partition is slow", segmentBytes, have, churnSegmentBytes))
		}
		return faults, doubts
	}
	if have, limited := s.number(retentionBytes); limited {
		doubts = append(doubts, fmt.Errorf("%s is %d, so a backlog larger than that is deleted unread", retentionBytes, have))
	}
	if have, limited := s.number(retentionMS); limited && want.Outlast > 0 && have <= want.Outlast.Milliseconds() {
		return append(faults, fmt.Errorf("%s is %d, but must be more than the retry window, %d; raise it to %d",
			retentionMS, have, want.Outlast.Milliseconds(), want.Retention.Milliseconds())), doubts
	}
	return faults, s.atLeast(doubts, retentionMS, want.Retention.Milliseconds())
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
