package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"net"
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
	minInSyncReplicas  = "min.insync.replicas"
	retentionBytes     = "retention.bytes"
	retentionMS        = "retention.ms"
	segmentBytes       = "segment.bytes"
	segmentMS          = "segment.ms"
	uncleanElection    = "unclean.leader.election.enable"

	// Only Redpanda has these.
	localRetentionBytes = "retention.local.target.bytes"
	localRetentionMS    = "retention.local.target.ms"
	remoteRead          = "redpanda.remote.read"
	remoteWrite         = "redpanda.remote.write"
	replicationFactor   = "replication.factor"
	storageMode         = "redpanda.storage.mode"      // from 26.1; unless it is "unset", it overrules remote read and write
	storageVersion      = "redpanda.storage.mode.impl" // from 26.2
	writeCaching        = "write.caching"

	unlimited = "-1"

	// A record removes an older one only when it is this old. Otherwise a caller
	// that takes Ends and then reads up to them could miss both.
	compactionLag = 10 * time.Minute
	// Brokers clean only closed segments, so even a quiet topic must close them.
	segmentAge = 24 * time.Hour

	// A reader of a FastCompaction topic must read its open segment, and through
	// the closed ones that have yet to be cleaned. These bound both.
	fastSegmentBytes = 32 << 20 // must hold the largest batch
	fastSegmentAge   = 10 * time.Minute
	fastDirtyRatio   = "0.2"

	// Brokers free only whole segments, so each partition of a Trimmed topic holds up to one of these in vain.
	trimmedSegmentBytes = 128 << 20
)

// settings are a topic's, by their names on the broker.
type settings map[string]string

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func creationSettings(t stream.Topic, replicas int, redpanda bool) settings {
	s := settings{cleanupPolicy: "delete", segmentMS: millis(segmentAge)}
	switch {
	case t.Compact:
		s[cleanupPolicy] = "compact"
		s[deleteRetentionMS] = millis(stream.TombstoneRetention)
		if t.FastCompaction {
			s[segmentBytes], s[segmentMS] = strconv.Itoa(fastSegmentBytes), millis(fastSegmentAge)
			s["min.cleanable.dirty.ratio"] = fastDirtyRatio
		}
		s[minCompactionLagMS] = millis(compactionLag)
	case t.Retention > 0:
		s[retentionMS] = millis(t.Retention)
		s[segmentMS] = millis(min(t.Retention, segmentAge))
	default:
		s[retentionMS] = unlimited
	}
	if !t.Compact {
		s[retentionBytes] = unlimited // a broker's default could cut the retention short
	}
	if t.Trimmed {
		s[segmentBytes] = strconv.Itoa(trimmedSegmentBytes)
	}
	if t.MaxRecordBytes > 0 {
		s[maxMessageBytes] = strconv.Itoa(limitsFor(t.MaxRecordBytes).batchBytes)
	}
	if redpanda {
		s[writeCaching] = "false"
		if t.Compact { // Tiered Storage keeps tombstones, and what it has uploaded, for ever
			s[remoteRead], s[remoteWrite], s[storageMode] = "false", "false", "local"
		}
		return s
	}
	s[uncleanElection] = "false" // some managed clusters have it on by default
	if replicas >= safeReplicas {
		s[minInSyncReplicas] = strconv.Itoa(safeInSync) // or "all replicas" could mean the leader alone
	}
	return s
}

// essential leaves out the settings that only guard against a cluster's default,
// and that some clusters let nobody set. The review finds out if they were needed.
func (s settings) essential() settings {
	fewer := maps.Clone(s)
	delete(fewer, storageMode)
	delete(fewer, uncleanElection)
	return fewer
}

// pairs returns name=value for each setting, in the order of the names.
func (s settings) pairs() (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		pairs = append(pairs, name+"="+s[name])
	}
	return pairs
}

// issue is something wrong with a topic's settings.
type issue struct {
	problem string
	fix     settings
	fatal   bool // it stops the start, unless Hooklane fixes it
	autoFix bool // Hooklane makes the fix itself if it may, since that deletes nothing that is still needed
}

// review returns what keeps a topic from doing its job, or narrows a margin.
func (s settings) review(want stream.Topic, v metadata, empty bool) []issue {
	limits := s.checkLimits(want)
	if want.External {
		limits = onlyWarnings(limits)
	}
	losses := append(s.checkPolicy(want), s.checkDurability(v)...)
	if want.External && !want.Written {
		losses = onlyWarnings(losses)
	}
	return slices.Concat(limits, losses, s.checkGrowth(want, v, empty))
}

func onlyWarnings(issues []issue) []issue {
	for i := range issues {
		issues[i].fatal, issues[i].autoFix = false, false
	}
	return issues
}

// checkPolicy finds out whether the broker would delete records that still count.
func (s settings) checkPolicy(want stream.Topic) []issue {
	policy, known := s[cleanupPolicy]
	compacts, deletes := strings.Contains(policy, "compact"), strings.Contains(policy, "delete")
	var right, otherwise string
	switch {
	case known && want.Compact && (deletes || !compacts):
		right, otherwise = "compact", "old records that still count are deleted"
	case !want.Compact && compacts:
		right, otherwise = "delete", "unread records that share a key are deleted"
	default:
		return nil
	}
	problem := fmt.Sprintf("%s is %q, but must be %s, or %s", cleanupPolicy, policy, right, otherwise)
	return []issue{{problem: problem, fix: settings{cleanupPolicy: right}, fatal: true}}
}

// checkDurability finds the settings with which one fault loses acknowledged records.
func (s settings) checkDurability(v metadata) (found []issue) {
	add := func(name, right, fault string) {
		problem := fmt.Sprintf("%s is %s, so %s can lose acknowledged records", name, s[name], fault)
		found = append(found, issue{problem: problem, fix: settings{name: right}, fatal: true, autoFix: true})
	}
	if s[writeCaching] == "true" {
		add(writeCaching, "false", "a power failure")
	}
	if v.redpanda() { // which writes to a majority, and elects no replica that is behind
		return found
	}
	if s[uncleanElection] == "true" {
		add(uncleanElection, "false", "a failover")
	}
	switch replicas, inSync := v.minReplicas(); {
	case s[minInSyncReplicas] != "1" || replicas == 1:
	case replicas >= safeReplicas && inSync >= safeInSync:
		add(minInSyncReplicas, strconv.Itoa(safeInSync), "the loss of a leader")
	default: // raising it would stop all writes, now or when one broker is down
		problem := fmt.Sprintf("%s is 1, so the loss of a leader can lose acknowledged records; "+
			"it is raised once the topic has %d replicas, with %d in sync", minInSyncReplicas, safeReplicas, safeInSync)
		found = append(found, issue{problem: problem})
	}
	return found
}

// checkGrowth finds what keeps a compacted topic from ever shrinking. That is
// fatal with FastCompaction, and otherwise only keeps each former change of a setting.
func (s settings) checkGrowth(want stream.Topic, v metadata, empty bool) (found []issue) {
	if !want.Compact {
		return nil
	}
	if s.tiered() {
		found = append(found, s.leaveTieredStorage(want, empty))
		if !empty { // until it has left, Redpanda removes no tombstone whatever the setting
			return found
		}
	}
	switch retention, known := s[deleteRetentionMS]; {
	case strings.HasPrefix(retention, "-"):
		found = append(found, issue{
			problem: fmt.Sprintf("%s is %s, so tombstones are never removed", deleteRetentionMS, retention),
			fix:     settings{deleteRetentionMS: millis(stream.TombstoneRetention)}, fatal: want.FastCompaction, autoFix: true,
		})
	case !known && v.redpanda():
		found = append(found, issue{problem: "this Redpanda never removes tombstones; upgrade it to 24.3 or later"})
	}
	return found
}

// tiered reports whether Redpanda uploads the topic to where it does not compact it.
func (s settings) tiered() bool {
	switch s[storageMode] {
	case "", "unset":
		return s[remoteRead] == "true" || s[remoteWrite] == "true"
	case "tiered":
		return s[storageVersion] != "tiered_v2"
	}
	return false
}

// leaveTieredStorage fixes only an empty topic. Any other may have records that
// are only in the object store, and would be out of reach afterwards.
func (s settings) leaveTieredStorage(want stream.Topic, empty bool) issue {
	const problem = "it is in Tiered Storage, which does not compact what it has uploaded, so it grows without bound"
	leave := settings{remoteRead: "false", remoteWrite: "false"}
	if s[storageMode] == "tiered" {
		leave[storageMode] = "local"
	}
	switch {
	case empty:
		return issue{problem: problem, fix: leave, fatal: want.FastCompaction, autoFix: true}
	case !want.FastCompaction:
		return issue{problem: problem + `; see "Leaving Tiered Storage" in docs/operations/brokers.md`}
	case s[localRetentionMS] == unlimited && s[localRetentionBytes] == unlimited:
		return issue{problem: problem + `; once the brokers' disks have all that still counts ` +
			`(see "Leaving Tiered Storage" in docs/operations/brokers.md), turn it off`, fix: leave}
	}
	return issue{
		problem: problem + `; to begin "Leaving Tiered Storage" (docs/operations/brokers.md), keep its records on the brokers' disks`,
		fix:     settings{localRetentionMS: unlimited, localRetentionBytes: unlimited}, fatal: true,
	}
}

func (s settings) checkLimits(want stream.Topic) (found []issue) {
	add := func(name string, right int64, fatal bool, advice string) {
		problem := fmt.Sprintf("%s is %s%s", name, s[name], advice)
		found = append(found, issue{problem: problem, fix: settings{name: strconv.FormatInt(right, 10)}, fatal: fatal})
	}
	atLeast := func(name string, least int64, fatal bool) {
		if have, limited := s.number(name); limited && have < least {
			add(name, least, fatal, fmt.Sprintf("; raise it to %d or more", least))
		}
	}
	if want.MaxRecordBytes > 0 {
		atLeast(maxMessageBytes, int64(limitsFor(want.MaxRecordBytes).batchBytes), true)
	}
	if want.Compact {
		atLeast(deleteRetentionMS, stream.TombstoneRetention.Milliseconds(), true)
		atLeast(minCompactionLagMS, compactionLag.Milliseconds(), false)
		if have, _ := s.number(segmentBytes); want.FastCompaction && have > 4*fastSegmentBytes {
			add(segmentBytes, fastSegmentBytes, false, ", so taking over a partition is slow")
		}
		return found
	}
	if _, limited := s.number(retentionBytes); limited {
		add(retentionBytes, -1, false, ", so a backlog larger than that is deleted unread")
	}
	if have, _ := s.number(segmentBytes); want.Trimmed && have > trimmedSegmentBytes {
		add(segmentBytes, trimmedSegmentBytes, false, ", so deleting settled records frees little disk")
		found[len(found)-1].autoFix = true
	}
	window := want.MinRetention.Milliseconds()
	if have, limited := s.number(retentionMS); limited && window > 0 && have <= window {
		enough := max(want.Retention.Milliseconds(), 2*window)
		add(retentionMS, enough, true, fmt.Sprintf(", but must be more than the retry window, %d", window))
	} else {
		atLeast(retentionMS, cmp.Or(want.ShortRetention, want.Retention).Milliseconds(), false)
	}
	return found
}

// number reports false for a setting that is unset or unlimited.
func (s settings) number(name string) (int64, bool) {
	n, err := strconv.ParseInt(s[name], 10, 64)
	return n, err == nil && n >= 0
}

// The hints below spell out what an operator must do, in the terms of the broker's own tools.

// createHint gives an rpk command, or the arguments for kafka-topics.sh --create.
func (v metadata) createHint(topic string, partitions int32, replicas int, with settings) string {
	if v.redpanda() {
		return fmt.Sprintf("create it with: rpk topic create %s --partitions %d --replicas %d --topic-config %s",
			topic, partitions, replicas, strings.Join(with.pairs(), " --topic-config "))
	}
	return fmt.Sprintf("create it with --partitions %d --replication-factor %d --config %s",
		partitions, replicas, strings.Join(with.pairs(), " --config "))
}

func (v metadata) alterHint(topic string, set settings) string {
	if v.redpanda() {
		return fmt.Sprintf("run: rpk topic alter-config %s --set %s", topic, strings.Join(set.pairs(), " --set "))
	}
	address := net.JoinHostPort(v.brokers[0].Host, strconv.Itoa(int(v.brokers[0].Port)))
	return fmt.Sprintf("run: kafka-configs.sh --bootstrap-server %s --alter --entity-type topics "+
		"--entity-name %s --add-config %s", address, topic, strings.Join(set.pairs(), ","))
}

func (v metadata) replicasHint(topic string, replicas int) string {
	if v.redpanda() {
		return v.alterHint(topic, settings{replicationFactor: strconv.Itoa(replicas | 1)}) // the next odd number
	}
	return "use kafka-reassign-partitions.sh"
}
