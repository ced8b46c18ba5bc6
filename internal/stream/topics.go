package stream

import "time"

// Topic describes a topic to Ensure.
type Topic struct {
	Name       string
	Partitions int32
	// ExactPartitions makes another partition count an error on a topic that exists.
	ExactPartitions bool
	// Grows lets a Broker's topic have more than that, since Grow may have added some.
	Grows bool
	// External marks a topic that the platform may have made. If it exists, its
	// settings are the platform's choice, and earn a warning at most.
	External bool
	// Written marks an External topic that Hooklane writes to as well. On a broker
	// it must not be compacted, or have other settings that lose what was accepted.
	Written bool
	// Compact keeps the last record of each key, with no limit of age.
	Compact bool
	// FastCompaction marks a compacted topic whose records are soon replaced. A broker
	// cleans it early and often, so that reading it whole stays quick.
	FastCompaction bool

	// Retention is how long a broker keeps records. The local stream keeps them
	// until every group that reads the topic has committed them, and goes by
	// age only where no group does.
	Retention time.Duration
	// RetentionBytes, if set, has the local stream drop its oldest records beyond this size, unless a group reads them.
	RetentionBytes int64
	// ShortRetention is the least retention that earns no warning. By default that is Retention.
	ShortRetention time.Duration
	// MinRetention makes it an error for a broker to keep records only this long, or less.
	MinRetention time.Duration
	// Trimmed marks a topic whose records are deleted once they are committed; see Trimmer.
	Trimmed bool
	// MaxRecordBytes is the most that a key, a value and headers add up to.
	MaxRecordBytes int
}

// RecordOverheadBytes is the room that a record has beyond the event limit, for
// what Hooklane adds to an event.
const RecordOverheadBytes = 64 << 10

// Names holds the names of Hooklane's topics and consumer groups.
type Names struct {
	Events, Config, Deliveries, Retries, Outcomes, Replies, Dead string

	IntakeGroup, DispatchGroup, RecorderGroup, HistoryGroup string
}

// NamesFor returns the names behind a prefix.
func NamesFor(prefix string) Names {
	return Names{
		Events: prefix + "events", Config: prefix + "config", Deliveries: prefix + "deliveries",
		Retries: prefix + "retries", Outcomes: prefix + "outcomes", Replies: prefix + "replies", Dead: prefix + "dead",
		IntakeGroup: prefix + "intake", DispatchGroup: prefix + "dispatch", RecorderGroup: prefix + "recorder",
		HistoryGroup: prefix + "history",
	}
}

// Topics describes Hooklane's topics.
func (n Names) Topics(partitions int32, maxEventBytes int) []Topic {
	const (
		longWeekend = 3 * 24 * time.Hour
		week        = 7 * 24 * time.Hour
		month       = 30 * 24 * time.Hour
		small       = 256 << 10
	)
	large := maxEventBytes + RecordOverheadBytes
	return []Topic{
		{
			Name: n.Events, Partitions: partitions, External: true, Written: true,
			Retention: week, ShortRetention: longWeekend, MaxRecordBytes: large,
		},
		{Name: n.Config, Partitions: 1, ExactPartitions: true, Compact: true, MaxRecordBytes: small},
		{
			Name: n.Deliveries, Partitions: partitions, ExactPartitions: true, Grows: true,
			Trimmed: true, Retention: week, MaxRecordBytes: large,
		},
		{Name: n.Outcomes, Partitions: partitions, Retention: week, ShortRetention: longWeekend, MaxRecordBytes: small},
		{Name: n.Replies, Partitions: 1, Retention: 10 * time.Minute, MaxRecordBytes: small},
		{Name: n.Dead, Partitions: 1, Retention: month, MaxRecordBytes: large},
	}
}

// RetriesTopic describes the topic that only a Broker needs.
func (n Names) RetriesTopic(partitions int32, maxEventBytes int) Topic {
	return Topic{
		Name: n.Retries, Partitions: partitions, ExactPartitions: true, Grows: true,
		Compact: true, FastCompaction: true, MaxRecordBytes: maxEventBytes + RecordOverheadBytes,
	}
}
