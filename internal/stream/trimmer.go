package stream

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"
)

const (
	trimInterval = 5 * time.Second
	trimTimeout  = 10 * time.Second
	// deniedPause is how soon a permission that has been granted is noticed.
	deniedPause = 10 * time.Minute
)

// ErrTrimDenied is Broker.Trim's error for a user who may not delete records.
var ErrTrimDenied = errors.New("the brokers do not let this user delete records")

// Trimmer deletes the records that a Consumer has committed, from a topic that no other group reads.
//
// It goes only by commits that its own member has made, and that the brokers have acknowledged. No member
// ever begins before such a commit, so nothing that is deleted would have been read again.
type Trimmer struct {
	broker Broker
	log    *slog.Logger

	mu        sync.Mutex
	committed Offsets // and not yet trimmed to

	deniedAt time.Time // zero unless the last try was denied
	failing  bool
}

// NewTrimmer returns nil for the local stream, which drops what is committed by itself.
func NewTrimmer(s Stream, log *slog.Logger) *Trimmer {
	if broker, ok := s.(Broker); ok {
		return &Trimmer{broker: broker, log: log, committed: Offsets{}}
	}
	return nil
}

func (t *Trimmer) note(committed Offsets) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.Copy(t.committed, committed)
}

// trim tries each commit once, since an old offset may have become another record's, if a broker has lost the end of its
// log. The partition's next commit makes up for a try that fails.
func (t *Trimmer) trim(ctx context.Context) {
	t.mu.Lock()
	before := t.committed
	t.committed = Offsets{}
	t.mu.Unlock()
	if len(before) == 0 || time.Since(t.deniedAt) < deniedPause {
		return
	}
	try, cancel := context.WithTimeout(ctx, trimTimeout)
	defer cancel()
	err := t.broker.Trim(try, before)
	if ctx.Err() == nil {
		t.report(err)
	}
}

// report logs only the first of a run of failures.
func (t *Trimmer) report(err error) {
	denied := errors.Is(err, ErrTrimDenied)
	switch {
	case denied && t.deniedAt.IsZero():
		t.log.Warn("settled records stay on the brokers until their retention ends; "+
			"to free that disk space, grant this user the Delete permission on the topic", "error", err)
	case err != nil && !denied && !t.failing:
		t.log.Warn("could not delete settled records; trying again later", "error", err)
	}
	t.deniedAt, t.failing = time.Time{}, err != nil
	if denied {
		t.deniedAt = time.Now()
	}
}
