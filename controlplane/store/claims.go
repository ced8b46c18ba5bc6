package store

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// A claim lets only one message have an eventId or an idempotency key, whichever replicas are asked.
//
// The message goes to the broker and the claim to the database, and no transaction spans the two. A claim that was
// final before its message was published would turn a crash into a loss, since the sender's next try would be told
// that the message exists. So a claim begins as a lease, and becomes final only after the broker has confirmed.
// A lease that ends without that passes to the next call, with the same message id: the first try may have got
// through, and then receivers can tell the duplicate.

const (
	// claimLease outlasts the wait for the broker.
	claimLease = 10 * time.Second
	// endDelay is how long the end of a lease waits for a transaction to share.
	endDelay = 10 * time.Millisecond
	// published and released take the place of a lease's end.
	published, released model.Millis = 0, 1
)

// Claim names the message that has an eventId or an idempotency key.
type Claim struct {
	ID        string // a hash of what is claimed
	MessageID string
	Created   int64  // the message's time, in Unix microseconds
	Request   string // a hash of the call's idempotency key; empty if it had none
	Content   string // a hash of the message; a claim that passes to other content gets another MessageID
	Expires   model.Millis

	holder int64
	lease  model.Millis
}

// Published reports whether the claim is final.
func (c Claim) Published() bool { return c.lease == published }

var claimRows = database.Table[Claim]{
	Name: `message_claims`, Key: `id`, Columns: `id, message_id, created_us, request, content, holder, lease_ms, expires_ms`,
	Fields: func(c *Claim) []any {
		return []any{&c.ID, &c.MessageID, &c.Created, &c.Request, &c.Content, &c.holder, &c.lease, &c.Expires}
	},
}

// Claims stores claims. The writes that come while a transaction commits share the next one.
type Claims struct {
	db      tables
	writing sync.Mutex
	ending  sync.WaitGroup // of the batches that End has begun

	mu   sync.Mutex
	next *claimBatch // nil if no write waits
}

type claimBatch struct {
	claims  map[string]Claim // by ID: what is to be written, and afterwards what is stored
	written sync.Once
	err     error
}

// Take returns the claim that is stored after trying to lease one. If won is set, the caller must publish the message
// that it names, and then call End. If not, the message is published, or another call is at work on it.
func (s *Claims) Take(ctx context.Context, wanted Claim) (stored Claim, won bool, err error) {
	wanted.holder, wanted.lease = rand.Int64(), now().Add(claimLease)
	b, _ := s.join(wanted)
	s.save(ctx, b)
	stored = b.claims[wanted.ID]
	return stored, b.err == nil && stored.holder == wanted.holder, b.err
}

// End makes a claim final, or lets the next call have it. It does not wait for that, so that it can share the next
// Take's commit, which halves the commits. Until then the lease holds, and other calls for the claim wait.
// If the write fails, the lease runs out as after a crash.
func (s *Claims) End(ctx context.Context, won Claim, isPublished bool) {
	won.lease = released
	if isPublished {
		won.lease = published
	}
	if b, isNew := s.join(won); isNew {
		s.ending.Go(func() {
			time.Sleep(endDelay)
			s.save(ctx, b)
		})
	}
}

// Flush waits for the writes of End.
func (s *Claims) Flush() { s.ending.Wait() }

// Get returns a zero Claim if there is none.
func (s *Claims) Get(ctx context.Context, id string) (Claim, error) {
	return claimRows.First(ctx, s.db, Claim{}, `WHERE id = $1 AND expires_ms >= $2`, id, now())
}

// save writes a batch, or waits for the call that does. It goes on even if its caller hangs up, since a lease
// that nobody ends holds up the caller's next try.
func (s *Claims) save(ctx context.Context, b *claimBatch) {
	b.written.Do(func() {
		s.writing.Lock()
		defer s.writing.Unlock()
		s.close(b)
		b.err = s.write(context.WithoutCancel(ctx), b.claims)
	})
}

func (s *Claims) join(c Claim) (b *claimBatch, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// One statement may change a row only once.
	isNew = s.next == nil || len(s.next.claims) == rowsPerWrite || s.next.claims[c.ID].ID != ""
	if isNew {
		s.next = &claimBatch{claims: map[string]Claim{}}
	}
	s.next.claims[c.ID] = c
	return s.next, isNew
}

func (s *Claims) close(b *claimBatch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == b {
		s.next = nil
	}
}

// replaceClaim has three placeholders, which are all the present time.
const replaceClaim = ` ON CONFLICT (id) DO UPDATE SET
	message_id = CASE WHEN c.expires_ms < ? OR c.content <> excluded.content THEN excluded.message_id ELSE c.message_id END,
	created_us = excluded.created_us, request = excluded.request, content = excluded.content, holder = excluded.holder,
	lease_ms = excluded.lease_ms, expires_ms = excluded.expires_ms
	WHERE c.holder = excluded.holder OR c.expires_ms < ? OR c.lease_ms BETWEEN 1 AND ?`

func (s *Claims) write(ctx context.Context, claims map[string]Claim) error {
	ids := slices.Sorted(maps.Keys(claims)) // so that two replicas lock their rows in the same order
	var values []any
	for _, id := range ids {
		values = append(values, claimRows.Fields(new(claims[id]))...)
	}
	rows := slices.Repeat([]string{"(" + database.Placeholders(len(values)/len(ids)) + ")"}, len(ids))
	upsert := `INSERT INTO message_claims AS c (` + claimRows.Columns + `) VALUES ` + strings.Join(rows, ", ") +
		replaceClaim + ` RETURNING id, message_id`
	return s.db.Transact(ctx, func(ctx context.Context, tx *database.Tx) error {
		at := now()
		idsOf := func(c *Claim) []any { return []any{&c.ID, &c.MessageID} }
		written, err := database.List(ctx, tx, idsOf, database.Numbered(upsert), append(values, at, at, at)...)
		others := maps.Clone(claims)
		for _, w := range written {
			c := claims[w.ID]
			c.MessageID = w.MessageID
			claims[w.ID] = c
			delete(others, w.ID)
		}
		if len(others) == 0 || err != nil {
			return err
		}
		in, args := database.In(slices.Collect(maps.Keys(others)))
		stored, err := claimRows.Select(ctx, tx, `WHERE id`+in, args...)
		for _, c := range stored {
			claims[c.ID] = c
		}
		return err
	})
}

// deleteExpired keeps up with any rate of messages, in steps that hold up no other write for long.
func (s *Claims) deleteExpired(ctx context.Context) error {
	const mostTime = 30 * time.Second
	for began := now(); now() < began.Add(mostTime); {
		more, err := database.Value[bool](ctx, s.db, `SELECT EXISTS (SELECT 1 FROM message_claims WHERE expires_ms < $1)`, began)
		if !more {
			return err
		}
		err = s.db.Exec(ctx, `DELETE FROM message_claims WHERE expires_ms < $1
			AND id IN (SELECT id FROM message_claims WHERE expires_ms < $1 LIMIT 2000)`, began)
		if err != nil {
			return err
		}
	}
	return nil
}
