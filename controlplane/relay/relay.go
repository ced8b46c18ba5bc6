package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/jackc/pgx/v5/pgtype"

	"hooklane/internal/event"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	// minPause lets a busy table's rows gather, so that they share their queries.
	minPause   = 5 * time.Millisecond
	faultPause = time.Second
	// stopGrace is the time to finish the batch in hand, which would otherwise be repeated.
	stopGrace = 5 * time.Second
)

// Config holds what New needs. WholeBody, Metrics and Logger are optional.
type Config struct {
	Database string // a PostgreSQL URL, or a "host=… user=…" string
	Table    Table
	Stream   stream.Stream
	Topic    string

	// WholeBody makes a row's payload the webhook's body, not its data.
	WholeBody     bool
	MaxEventBytes int
	BatchRows     int
	// PollInterval is the longest pause between two looks at the table.
	PollInterval time.Duration
	// Lease is how long the other relays wait for a relay that has gone silent.
	Lease time.Duration

	Metrics *metrics.Set
	Logger  *slog.Logger
}

// Relay publishes one table.
type Relay struct {
	cfg     Config
	db      platformDB
	lease   lease
	backlog *backlog

	// unsettled is a batch that the broker has, and the table does not yet show it.
	unsettled []row
	fault     atomic.Pointer[error] // of the last step; nil if it went well

	active                     *metrics.Gauge
	published, refused, faults *metrics.Counter
}

// New makes no connection yet. Its error continues a sentence about the URL. Close the Relay when it has run.
func New(ctx context.Context, cfg Config) (*Relay, error) {
	cfg.Metrics = cmp.Or(cfg.Metrics, metrics.NewSet())
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	db, err := openDatabase(ctx, cfg.Database, cfg.Table)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // only for whoever reads the lease table
	r := &Relay{
		cfg: cfg, db: db, backlog: newBacklog(db, cfg.Metrics),
		lease:     lease{db: db, holder: host + "/" + rand.Text(), term: cfg.Lease},
		active:    cfg.Metrics.NewGauge("hooklane_relay_active", nil),
		published: cfg.Metrics.NewCounter(`hooklane_relay_rows_total{result="published"}`),
		refused:   cfg.Metrics.NewCounter(`hooklane_relay_rows_total{result="refused"}`),
		faults:    cfg.Metrics.NewCounter("hooklane_relay_faults_total"),
	}
	r.fault.Store(new(errors.New("starting")))
	return r, nil
}

// Close ends the connections to the database.
func (r *Relay) Close() { r.db.pool.Close() }

// Run publishes until ctx ends. It fails only at the start, if the database
// answers and is not set up for it. Any other fault is waited out.
func (r *Relay) Run(ctx context.Context) error {
	for err := r.db.check(ctx); err != nil; err = r.db.check(ctx) {
		if errors.Is(err, errBadSetup) {
			return err
		}
		if ctx.Err() != nil {
			return nil
		}
		r.recordResult(err)
		_ = task.Sleep(ctx, faultPause) // the next round checks ctx
	}
	defer task.Every(ctx, measureInterval, r.backlog.measure)()

	work, done := task.Linger(ctx, stopGrace)
	defer done()
	for pause := minPause; ctx.Err() == nil; {
		rows, err := r.step(work)
		r.recordResult(err)
		switch {
		case err != nil:
			pause = faultPause
		case !r.lease.held:
			pause = r.lease.interval()
		case rows == r.cfg.BatchRows:
			pause = 0
		case rows > 0:
			pause = minPause
		default:
			pause = min(max(2*pause, minPause), r.cfg.PollInterval, r.lease.interval())
		}
		_ = task.Sleep(ctx, pause) // the loop checks ctx
	}
	if err := r.lease.release(work); err != nil {
		r.cfg.Logger.Warn("the lease was not given up, so other relays will wait it out", "error", err)
	}
	return nil
}

// step publishes a batch if it is this relay's turn, and returns its size. The
// lease is renewed only here, so a relay that is cut off from the brokers loses it.
func (r *Relay) step(ctx context.Context) (rows int, err error) {
	// First, or a table that can be read but not changed would flood the topic.
	if err := r.settle(ctx); err != nil {
		return 0, err
	}
	held, err := r.lease.hold(ctx)
	r.setActive(held)
	if !held {
		return 0, err
	}
	batch, err := r.db.oldestRows(ctx, r.cfg.BatchRows, r.cfg.MaxEventBytes)
	if err != nil || len(batch) == 0 {
		return 0, err
	}
	if err := r.publish(ctx, batch); err != nil {
		return 0, err
	}
	r.unsettled = batch
	return len(batch), r.settle(ctx)
}

func (r *Relay) setActive(held bool) {
	switch was := r.active.Get() == 1; {
	case held && !was:
		r.active.Set(1)
		r.cfg.Logger.Info("publishing", "table", r.cfg.Table.String(), "topic", r.cfg.Topic)
	case was && !held:
		r.active.Set(0)
		r.cfg.Logger.Info("standing by")
	}
}

// recordResult keeps how a step went, and logs when that changes.
func (r *Relay) recordResult(err error) {
	if err == nil {
		if r.fault.Swap(nil) != nil && r.faults.Get() > 0 {
			r.cfg.Logger.Info("working again")
		}
		return
	}
	r.faults.Inc()
	if last := r.fault.Swap(&err); last == nil || (*last).Error() != err.Error() {
		r.cfg.Logger.Warn("cannot publish, and will keep trying", "error", err)
	}
}

// Ready says why the relay could not publish now. A relay that stands by is ready.
func (r *Relay) Ready(ctx context.Context) error {
	err := r.probe(ctx)
	if age := r.backlog.age(); err != nil && age > 0 {
		return fmt.Errorf("%w; the oldest row has waited %v", err, age.Round(time.Second))
	}
	return err
}

func (r *Relay) probe(ctx context.Context) error {
	if fault := r.fault.Load(); fault != nil {
		return *fault
	}
	if err := r.db.pool.Ping(ctx); err != nil {
		return fmt.Errorf("the database cannot be reached: %w", err)
	}
	if _, err := r.cfg.Stream.Ends(ctx, r.cfg.Topic); err != nil {
		return fmt.Errorf("the topic cannot be reached: %w", err)
	}
	// A broker that has lost its quorum still answers, while a batch waits for ever.
	if brokers, ok := r.cfg.Stream.(interface{ Stalled() error }); ok {
		return brokers.Stalled()
	}
	return nil
}

// publish returns nil once each row is acknowledged or has its refusal.
func (r *Relay) publish(ctx context.Context, batch []row) error {
	records := make([]stream.Record, 0, len(batch))
	for i := range batch {
		if record, err := r.cfg.record(&batch[i]); err != nil {
			batch[i].refusal = err.Error()
		} else {
			records = append(records, record)
		}
	}
	err := r.cfg.Stream.Produce(ctx, records)
	if !errors.Is(err, stream.ErrTooLarge) {
		return err
	}
	// The topic takes less than the event limit, and does not say which row is over.
	if len(batch) == 1 {
		batch[0].refusal = err.Error()
		return nil
	}
	if err := r.publish(ctx, batch[:len(batch)/2]); err != nil {
		return err
	}
	return r.publish(ctx, batch[len(batch)/2:])
}

// settle brings the table up to date with what was published.
func (r *Relay) settle(ctx context.Context) error {
	if r.unsettled == nil {
		return nil
	}
	if err := r.db.settle(ctx, r.unsettled); err != nil {
		return fmt.Errorf("clear published rows: %w", err)
	}
	for _, row := range r.unsettled {
		if row.refusal == "" {
			r.published.Inc()
			continue
		}
		r.refused.Inc()
		// Each power of two is logged, so that a table full of them cannot flood the log.
		if n := r.refused.Get(); n&(n-1) == 0 {
			r.cfg.Logger.Warn("a row cannot be published, and stays in the table",
				"seq", row.seq, "refusal", row.refusal, "so_far", n)
		}
	}
	r.unsettled = nil
	return nil
}

// head is the envelope without its payload.
type head struct {
	Tenant      string    `json:"tenant"`
	ID          string    `json:"id"`
	Type        string    `json:"type"`
	CreatedAt   time.Time `json:"created_at"`
	OrderingKey string    `json:"ordering_key,omitempty"`
}

// record wraps a row's payload in an envelope, or says why intake would refuse it.
func (c *Config) record(r *row) (stream.Record, error) {
	if r.payloadBytes > c.MaxEventBytes {
		return stream.Record{}, fmt.Errorf("payload has %d bytes; the limit is %d", r.payloadBytes, c.MaxEventBytes)
	}
	// Checked alone, or text such as `1,"endpoint":"we_1"` would add to the envelope.
	if !json.Valid(r.payload) {
		return stream.Record{}, errors.New("payload is not valid JSON")
	}
	value, err := json.Marshal(head{r.tenant, r.id, r.eventType, r.createdAt.Time.UTC(), r.orderingKey})
	if err != nil || !r.createdAt.Valid || r.createdAt.InfinityModifier != pgtype.Finite {
		return stream.Record{}, errors.New("created_at must be a time in the years 0 to 9999")
	}
	field := `,"data":`
	if c.WholeBody {
		field = `,"payload":`
	}
	value = append(append(append(value[:len(value)-1], field...), r.payload...), '}')
	e, err := event.Parse(value, c.MaxEventBytes)
	return stream.Record{Topic: c.Topic, Key: []byte(e.Tenant), Value: value}, err
}
