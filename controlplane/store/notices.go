package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// NoticeKind names something that an endpoint's owner should hear of. The values
// are stored, and are the types of the operator's webhooks.
type NoticeKind string

// The kinds of notice.
const (
	NoticeFailing     NoticeKind = "endpoint.failing"
	NoticeRecovered   NoticeKind = "endpoint.recovered"
	NoticeDisabled    NoticeKind = "endpoint.disabled"
	NoticeBlocked     NoticeKind = "endpoint.blocked"
	NoticeFalling     NoticeKind = "endpoint.success_rate_falling"
	NoticeNearTimeout NoticeKind = "endpoint.near_timeout"
	NoticeCertificate NoticeKind = "endpoint.certificate_expiring"
	NoticeDead        NoticeKind = "endpoint.deliveries_failed"
	NoticeRotated     NoticeKind = "endpoint.secret_rotated"
	NoticeSuspect     NoticeKind = "network.suspect"    // about no endpoint; for the operator alone
	NoticeEgress      NoticeKind = "egress_ips.changed" // about no endpoint; for everyone
)

// IsState reports whether the kind is one of two that undo each other.
func (k NoticeKind) IsState() bool { return k == NoticeFailing || k == NoticeRecovered }

// Channel is a way that notices leave.
type Channel string

// The channels.
const (
	ChannelMail     Channel = "mail"
	ChannelOperator Channel = "operator"
)

// Report says that something has happened to an endpoint, once or more.
type Report struct {
	Kind     NoticeKind
	Endpoint string
	Time     model.Millis // of the last occurrence
	Count    int64
	Detail   string // holds nothing that a receiver wrote
}

// Notice is all the reports of one kind and endpoint that a channel has yet to send.
type Notice struct {
	Report
	Tenant string
	First  model.Millis

	channel   Channel
	lastSent  NoticeKind
	notBefore model.Millis
}

// subject tells a notice apart from the other notices of its endpoint and channel.
func (n *Notice) subject() string {
	switch {
	case n.Kind.IsState():
		return "health"
	case n.Kind == NoticeEgress:
		return string(n.Kind) + n.Tenant
	}
	return string(n.Kind)
}

// Notices stores what tenants and the operator have yet to be told.
type Notices struct{ db tables }

// Raise adds reports to the notices that wait. Keep the reports to a few hundred.
func (s Notices) Raise(ctx context.Context, reports []Report) error {
	return s.db.Transact(ctx, func(ctx context.Context, tx *database.Tx) error {
		Tx{tx}.Raise(ctx, reports...)
		return nil
	})
}

// Raise adds reports to the notices that wait, as a part of the transaction.
func (tx Tx) Raise(ctx context.Context, reports ...Report) {
	tx.Lock(ctx, noticesTable)
	for _, report := range reports {
		if report.Kind == NoticeSuspect || report.Kind == NoticeEgress {
			report.Endpoint = ""
			tx.addToNotice(ctx, ChannelOperator, "", report)
			continue
		}
		// The transaction keeps any error.
		tenant, _ := database.Column[string](ctx, tx,
			`SELECT tenant FROM endpoints WHERE id = $1 AND status <> 'deleted'`, report.Endpoint)
		if len(tenant) > 0 && database.Storable(report.Detail) {
			tx.addToNotice(ctx, ChannelMail, tenant[0], report)
			tx.addToNotice(ctx, ChannelOperator, tenant[0], report)
		}
	}
}

// AnnounceEgress tells the operator, and each tenant that has a mail address, that the egress list has changed.
// It takes one statement for all tenants, since every other config change waits for it.
func (tx Tx) AnnounceEgress(ctx context.Context) {
	report := Report{Kind: NoticeEgress, Time: now(), Count: 1}
	tx.Raise(ctx, report)
	tx.Exec(ctx, `
		INSERT INTO notices (`+noticeRows.Columns+`)
		SELECT '', CAST($1 AS TEXT), id, CAST($2 AS TEXT), '', '', 1, CAST($3 AS BIGINT), $3, 0, $2 || id
		FROM tenants WHERE emails <> ''
		ON CONFLICT (endpoint, subject, channel) DO UPDATE
		SET count = notices.count + 1, last_ms = $3, first_ms = CASE notices.count WHEN 0 THEN $3 ELSE notices.first_ms END`,
		ChannelMail, report.Kind, report.Time)
}

func (tx Tx) addToNotice(ctx context.Context, channel Channel, tenant string, report Report) {
	blank := Notice{Report: Report{Kind: report.Kind, Endpoint: report.Endpoint}, Tenant: tenant, channel: channel}
	n := tx.loadNotice(ctx, blank)
	if report.Time < n.Time { // the recorder is reading an old outcome again
		return
	}
	if n.Count == 0 {
		n.First = report.Time
	}
	report.Count += n.Count
	n.Report = report
	n.countStateChange()
	noticeRows.Save(ctx, tx, &n)
}

// countStateChange leaves nothing to send while the state is the same as the last state sent.
func (n *Notice) countStateChange() {
	if n.Kind.IsState() {
		n.Count = 0
		if n.Kind != cmp.Or(n.lastSent, NoticeRecovered) {
			n.Count = 1
		}
	}
}

// NoticeRules say when a channel's notices are due.
type NoticeRules struct {
	Channel Channel
	Delay   time.Duration // a tenant's notices go together, once the oldest has waited this long
	Hold    time.Duration // no notice goes until no node has suspected the local network for this long
	Lease   time.Duration // after this long, notices that were not confirmed are due again
}

// Claim returns the due notices of the tenant that has waited longest, oldest first.
func (s Notices) Claim(ctx context.Context, rules NoticeRules, limit int) ([]Notice, error) {
	cleared := model.Never
	if rules.Hold > 0 {
		cleared = now().Add(-rules.Hold)
	}
	due := func(ctx context.Context, db database.Conn) ([]Notice, error) {
		// The operator's notice of NoticeSuspect has the time when a node last suspected the local network.
		return noticeRows.Select(ctx, db, `WHERE count > 0 AND channel = $1 AND ready_ms <= $2 AND tenant = (
				SELECT tenant FROM notices
				WHERE count > 0 AND channel = $1 AND ready_ms <= $2 AND first_ms <= $3 ORDER BY first_ms LIMIT 1
			) AND NOT EXISTS (
				SELECT 1 FROM notices WHERE endpoint = '' AND subject = $4 AND last_ms > $5
			) ORDER BY first_ms LIMIT $6`, rules.Channel, now(), now().Add(-rules.Delay), NoticeSuspect, cleared, limit)
	}
	notices, err := claim(ctx, s.db, noticesTable, due, func(ctx context.Context, tx Tx, n *Notice) {
		n.notBefore = now().Add(rules.Lease)
		noticeRows.Save(ctx, tx, n)
	})
	slices.SortStableFunc(notices, func(a, b Notice) int { return cmp.Compare(a.Time, b.Time) })
	return notices, err
}

// Confirm says that claimed notices were sent. No notice is sent again within its
// quiet time, and what was reported in the meantime waits for that.
func (s Notices) Confirm(ctx context.Context, sent []Notice, quiet func(NoticeKind) time.Duration) error {
	return s.db.write(ctx, noticesTable, func(ctx context.Context, tx Tx) error {
		for _, claimed := range sent {
			n := tx.loadNotice(ctx, claimed)
			n.Count, n.First = max(0, n.Count-claimed.Count), n.Time
			n.lastSent, n.notBefore = claimed.Kind, now().Add(quiet(claimed.Kind))
			n.countStateChange()
			noticeRows.Save(ctx, tx, &n)
		}
		return nil
	})
}

// loadNotice returns the stored state of n, or n itself if it is not stored. The transaction keeps any error.
func (tx Tx) loadNotice(ctx context.Context, n Notice) Notice {
	n, _ = noticeRows.First(ctx, tx, n, `WHERE endpoint = $1 AND subject = $2 AND channel = $3`, n.Endpoint, n.subject(), n.channel)
	return n
}

var noticeRows = database.Table[Notice]{
	Name: noticesTable, Key: `endpoint, subject, channel`,
	Columns: `endpoint, channel, tenant, kind, told, detail, count, first_ms, last_ms, ready_ms, subject`,
	Fields: func(n *Notice) []any {
		return []any{
			&n.Endpoint, &n.channel, &n.Tenant, &n.Kind, &n.lastSent, &n.Detail, &n.Count, &n.First, &n.Time, &n.notBefore,
			new(n.subject()), // the subject follows from the rest, so it is only written
		}
	},
}
