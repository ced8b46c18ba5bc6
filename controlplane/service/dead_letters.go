package service

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/store"
	"hooklane/internal/event"
	"hooklane/internal/model"
)

const previewBytes = 1 << 10

// DeadLetters reads and resends what is on the dead topic: records that could not be read as events,
// and deliveries that have failed for good.
type DeadLetters subject

// DeadLetter is a record or a delivery on the dead topic.
type DeadLetter struct {
	ID         string          `json:"id"`
	Kind       string          `json:"kind" enum:"record,delivery"`
	Time       time.Time       `json:"time"`
	Reason     model.Reason    `json:"reason"`
	State      store.DeadState `json:"state" enum:"open,resent,delivered,dismissed"`
	Message    *string         `json:"message"`
	Tenant     *string         `json:"tenant" doc:"Of a record: the one that it names, if that can be read."`
	EndpointID *string         `json:"endpoint_id"`
	EventID    *string         `json:"event_id"`
	EventType  *string         `json:"event_type"`
	Topic      *string         `json:"topic" doc:"Where a record was read."`
	Partition  *int32          `json:"partition"`
	Offset     *int64          `json:"offset"`
	Bytes      int             `json:"bytes" doc:"That were kept."`
	CutBytes   int             `json:"cut_bytes" doc:"That are missing from the end."`
	Preview    *string         `json:"preview" doc:"The first 1 KB, as valid text. Null if it was erased, or the tenant was deleted."`

	LastAttempt *Attempt `json:"last_attempt,omitempty" doc:"With the receiver's last answer. Absent if the history has none."`
	ResentAs    *string  `json:"resent_as" doc:"Of a record: the id of the event that it was published as."`

	Value  *string `json:"value,omitempty" doc:"Only of a single dead letter: all of it, if it is UTF-8."`
	Base64 []byte  `json:"value_base64,omitempty" doc:"In place of value, if it is not."`
}

func showDead(b *deadRecord) DeadLetter {
	shown := DeadLetter{
		ID: deadID(&b.row), State: b.row.State, ResentAs: orNull(b.row.ResentEvent),
		Kind: "delivery", Time: b.Time.Time(), Reason: b.Reason, Message: orNull(b.Message),
		Tenant: orNull(b.Tenant), EndpointID: orNull(b.Endpoint),
		EventID: orNull(b.EventID), EventType: orNull(b.EventType), Bytes: b.bytes, CutBytes: b.Cut,
	}
	if !b.isDelivery() {
		shown.Kind, shown.Topic, shown.Partition, shown.Offset = "record", &b.Topic, &b.Partition, &b.Offset
	}
	if b.lastAttempt != nil {
		shown.LastAttempt = showAttempt(b.lastAttempt)
	}
	if !b.erased {
		shown.Preview = new(previewOf(b.Value[:min(len(b.Value), previewBytes)], b.bytes > previewBytes))
	}
	return shown
}

// previewOf drops a character that a cut has split, and marks other bytes that are not text.
func previewOf(head []byte, cut bool) string {
	for i := len(head) - 1; cut && i >= max(len(head)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(head[i]) && !utf8.FullRune(head[i:]) {
			head = head[:i]
		}
	}
	return strings.ToValidUTF8(string(head), "\uFFFD")
}

// DeadReasons returns each reason that a dead letter can have.
func DeadReasons() []model.Reason {
	return []model.Reason{
		model.ReasonExhausted, model.ReasonExpired, model.ReasonGone, model.ReasonRejected, model.ReasonBlocked,
		model.ReasonUnfit, model.ReasonRender, model.ReasonFilter, model.ReasonBacklogFull, model.ReasonDisabled, model.ReasonDeleted,
		event.CodeInvalid, event.CodeTooLarge, model.ReasonIDReused, model.ReasonDamaged, reasonUnreadable,
	}
}

// DeadQuery selects dead letters.
type DeadQuery struct {
	PageQuery
	Endpoint string `query:"endpoint"`
	Reason   string `query:"reason" doc:"Such as retries_exhausted."`
	State    string `query:"state" choices:"open,resent,delivered,dismissed"`
	Since    string `query:"since" doc:"RFC 3339, a date or a Unix time."`
	Until    string `query:"until"`
}

func (q DeadQuery) filter(ctx context.Context, c *call) (store.DeadFilter, error) {
	state, badState := choice("state", q.State, store.DeadOpen, store.DeadResent, store.DeadDelivered, store.DeadDismissed)
	reason, badReason := choice("reason", q.Reason, DeadReasons()...)
	window, badWindow := PageQuery{}.span(timeBound{"since", q.Since}, timeBound{"until", q.Until})
	f := store.DeadFilter{
		Scope: c.caller.Scope(), State: state, Reason: reason, Endpoint: strings.TrimSpace(q.Endpoint),
	}
	if q.Since != "" {
		f.Since = model.Millis(max(window.Low.At+999, 0) / 1000)
	}
	if q.Until != "" {
		f.Until = model.Millis(max((window.High.At+999)/1000, 1))
	}
	switch err := cmp.Or(badState, badReason, badWindow); {
	case err != nil:
		return f, err
	case q.Endpoint == "" || model.IsEndpointID(f.Endpoint): // the letters of a deleted endpoint stay
		return f, nil
	}
	id, err := c.Registry.OwnedID(ctx, f.Scope, f.Endpoint)
	f.Endpoint = id
	return f, err
}

// DeadLetterPage is a part of the list of dead letters.
type DeadLetterPage struct {
	Page[DeadLetter]
	Unlisted int64 `json:"unlisted,omitempty" doc:"About how many of the newest are still being indexed, and are missing here."`
}

// List returns dead letters, newest first.
func (s DeadLetters) List(ctx context.Context, by auth.Caller, q DeadQuery) (DeadLetterPage, error) {
	return run(ctx, s.core, by, OpListDeadLetters, q, func(ctx context.Context, c *call) (page DeadLetterPage, _ error) {
		f, err := q.filter(ctx, c)
		if err != nil {
			return page, err
		}
		found, err := findDead(ctx, c, f, q.Cursor, q.rows())
		if err != nil {
			return page, err
		}
		letters, err := loadRows(ctx, c, found.rows, previewBytes)
		if err != nil {
			return page, err
		}
		page.Data, page.NextCursor, page.Unlisted = []DeadLetter{}, found.next, found.behind
		var previewed []string
		for _, b := range letters {
			if f.State != "" && b.row.State != f.State {
				continue
			}
			page.Data = append(page.Data, showDead(b))
			if !b.erased {
				previewed = append(previewed, deadID(&b.row))
			}
		}
		if len(previewed) == 0 {
			return page, nil
		}
		return page, c.audit(ctx, c.tenant, "", strings.Join(previewed, " "))
	})
}

// loadRows reads the letters of some rows, with all that is known of them.
func loadRows(ctx context.Context, c *call, rows []store.DeadLetter, keepBytes int) ([]*deadRecord, error) {
	letters, err := readDead(ctx, c, rows, keepBytes)
	if err != nil {
		return nil, err
	}
	return letters, cmp.Or(markErased(ctx, c, letters...), addHistory(ctx, c, letters...))
}

// Get returns a dead letter with all its bytes.
func (s DeadLetters) Get(ctx context.Context, by auth.Caller, id string) (DeadLetter, error) {
	return run(ctx, s.core, by, OpGetDeadLetter, nil, func(ctx context.Context, c *call) (DeadLetter, error) {
		b, err := loadDead(ctx, c, id)
		if err != nil {
			return DeadLetter{}, err
		}
		shown := showDead(b)
		switch {
		case b.erased:
			return shown, nil
		case utf8.Valid(b.Value):
			shown.Value = new(string(b.Value))
		default:
			shown.Base64 = b.Value
		}
		return shown, c.audit(ctx, b.Tenant, shown.ID, b.EventID)
	})
}
