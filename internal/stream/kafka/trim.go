package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"hooklane/internal/stream"
)

// Trim implements stream.Broker.
func (s *Stream) Trim(ctx context.Context, before stream.Offsets) error {
	var offsets kadm.Offsets
	for p, offset := range before {
		offsets.AddOffset(p.Topic, p.Index, offset, noEpoch)
	}
	answers, err := kadm.NewClient(s.client).DeleteRecords(ctx, offsets)
	answers.Each(func(a kadm.DeleteRecordsResponse) {
		// An offset beyond the end is of a log that has lost records. What takes their place must stay.
		if a.Err != nil && !errors.Is(a.Err, kerr.OffsetOutOfRange) {
			err = cmp.Or(err, topicError(a.Topic, a.Err))
		}
	})
	// Redpanda answers POLICY_VIOLATION for a topic that its operator has protected.
	if forbidden(err) || errors.Is(err, kerr.PolicyViolation) {
		return fmt.Errorf("%w: %w", stream.ErrTrimDenied, err)
	}
	return translate(err)
}

// hasCommitted reports whether the member's group has committed a partition up to an offset. A member that was frozen
// may find that another has done so meanwhile, and has trimmed the partition. No record was lost then.
func (m *member) hasCommitted(p stream.Partition, offset int64) bool {
	ctx, cancel := context.WithTimeout(m.s.life, auditInterval)
	defer cancel()
	committed, _ := m.s.Committed(ctx, m.group.Name, p.Topic) // without an answer, the records count as lost
	return committed[p] >= offset
}
