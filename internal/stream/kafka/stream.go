package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

const (
	retryPause  = 100 * time.Millisecond
	metadataAge = time.Second // how soon a partition's new leader is found
	// metadataRefresh is how soon partitions that were added to a topic are found.
	metadataRefresh = 10 * time.Second
)

// Config needs only Brokers.
type Config struct {
	Brokers []string    // host:port
	TLS     *tls.Config // nil means plain text
	SASL    SASL
	// Wait makes Open wait for brokers that do not answer, and log why.
	Wait bool
	// Replicas is how many copies Ensure gives a new topic, and requires of the
	// others. The default is one on each broker up to 3, and requires nothing.
	Replicas int
	// KeepReplicas stops Ensure from adding replicas to a topic that it finds with too
	// few. It is for commands that do not know the replication factor of `serve`.
	KeepReplicas bool
	// MaxRecordBytes limits records on topics that Ensure was not given. The
	// default has room for an event of 1 MiB.
	MaxRecordBytes int
	// SessionTimeout is how long the partitions of a member that died go unread.
	// The default is 10 s; brokers usually refuse less than 6 s.
	SessionTimeout time.Duration
	// Rack lets readers fetch from a replica whose broker has the same rack, if the brokers allow that.
	Rack string
	// MembersDir, if set, lets a process that starts after a crash have its partitions at once. No other running process may use it.
	MembersDir string

	// Compression of what is produced: auto, which is the default, none, snappy, lz4 or zstd.
	Compression string
	Metrics     *metrics.Set
	Logger      *slog.Logger

	clientOptions []kgo.Opt // for tests
}

// Stream is a stream.Stream on brokers.
type Stream struct {
	client         *kgo.Client // for writes and admin requests; each reader has its own
	common         []kgo.Opt
	dialer         *dialer
	sessionTimeout time.Duration
	rack           string
	membersDir     string
	replicas       int
	keepReplicas   bool
	replicating    sync.Map // the names of the topics that keepReplicating has
	log            *slog.Logger
	metrics        *metrics.Set

	buffered *semaphore.Weighted // bounds the bytes that wait to be acknowledged
	waiting  *metrics.Gauge
	produced *metrics.Counter
	batches  sync.Pool
	buffers  buffers
	retrier  writeRetrier
	writes   writes
	probes   singleflight.Group // of Writable

	mu           sync.RWMutex
	limits       map[string]limits // by topic
	defaultLimit limits

	life context.Context // ends with Close, with stream.ErrClosed as its cause, and takes the readers' clients with it
	end  context.CancelCauseFunc
}

var _ stream.Broker = (*Stream)(nil)

// Open connects. It fails at once on a fault of TLS or credentials and, without
// Config.Wait, if no broker answers within a few seconds.
func Open(ctx context.Context, c Config) (*Stream, error) {
	brokers, err := addresses(c.Brokers)
	if err != nil {
		return nil, err
	}
	compression, err := compressionOption(c.Compression)
	if err != nil {
		return nil, err
	}
	mechanism, err := NewMechanism(c.SASL)
	if err != nil {
		return nil, err
	}
	access := access{tls: c.TLS, mechanism: mechanism, user: c.SASL.User}
	s := &Stream{
		rack:           c.Rack,
		membersDir:     c.MembersDir,
		replicas:       c.Replicas,
		keepReplicas:   c.KeepReplicas,
		sessionTimeout: cmp.Or(c.SessionTimeout, 10*time.Second),
		log:            cmp.Or(c.Logger, slog.New(slog.DiscardHandler)),
		metrics:        cmp.Or(c.Metrics, metrics.NewSet()),
		buffered:       semaphore.NewWeighted(waitingBytes),
		batches:        sync.Pool{New: func() any { return new(batch) }},
		writes:         writes{began: map[*batch]time.Time{}},
		limits:         map[string]limits{},
		defaultLimit:   limitsFor(cmp.Or(c.MaxRecordBytes, 1<<20+stream.RecordOverheadBytes)),
	}
	s.waiting = s.metrics.GetOrCreateGauge("hooklane_stream_unacknowledged_bytes", nil)
	s.produced = s.metrics.GetOrCreateCounter("hooklane_stream_produced_records_total")
	if err := access.await(ctx, brokers, c.Wait, s.log); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.dialer = newDialer(s.life, access, brokers, s.log, s.metrics)
	s.common = append(access.options(brokers...),
		kgo.DialTLSConfig(nil), // the dialer does the handshake
		kgo.Dialer(s.dialer.dial),
		kgo.RetryBackoffFn(backoff),
		kgo.MetadataMinAge(metadataAge),
		kgo.MetadataMaxAge(metadataRefresh),
		kgo.WithLogger(&clientLogger{log: s.log, lastLogged: map[string]time.Time{}}),
		// The settings have just worked, so a broker that hangs up is only restarting.
		kgo.AlwaysRetryEOF(),
	)
	s.common = append(s.common, c.clientOptions...)
	if s.client, err = s.newClient(s.producerOptions(compression)); err != nil {
		s.end(stream.ErrClosed)
		return nil, fmt.Errorf("brokers: %w", err)
	}
	return s, nil
}

// backoff is the client's pause after failures in a row. Its own grows to 5 s, and
// after a failover a read, a write and a join would each add that to the outage.
func backoff(failures int) time.Duration {
	const step, longest = 250 * time.Millisecond, time.Second
	base := min(step*time.Duration(max(failures, 1)), longest)
	return base - rand.N(base/5)
}

func addresses(typed []string) ([]string, error) {
	brokers := strings.Fields(strings.ReplaceAll(strings.Join(typed, " "), ",", " "))
	if len(brokers) == 0 {
		return nil, errors.New("no broker is named; give host:port")
	}
	// The address is not quoted, since a URL may hold a password.
	if slices.ContainsFunc(brokers, func(b string) bool { return strings.ContainsAny(b, "/@") }) {
		return nil, errors.New("a broker must be host:port, with no scheme, user or path")
	}
	return brokers, nil
}

func (s *Stream) newClient(options ...[]kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(s.common, slices.Concat(options...))...)
}

// retry calls ask until it succeeds, or fails in a way that is not transient.
func retry[T any](ctx context.Context, s *Stream, ask func() (T, error)) (none T, _ error) {
	for s.life.Err() == nil {
		answer, err := ask()
		if err == nil || ctx.Err() == nil && s.life.Err() == nil && !transient(err) {
			return answer, translate(err)
		}
		if err := task.Sleep(ctx, retryPause); err != nil {
			return none, err
		}
	}
	return none, stream.ErrClosed
}

// Close implements stream.Stream. Records that still wait are given up.
func (s *Stream) Close() error {
	s.end(stream.ErrClosed)
	s.client.Close()
	s.dialer.wait()
	defer s.buffered.Release(waitingBytes)
	return s.buffered.Acquire(context.Background(), waitingBytes) // waits for Produce's goroutines
}
