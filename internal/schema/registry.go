package schema

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	requestTimeout = 10 * time.Second
	maxFetches     = 8 // at once
	// retryInterval is the least time between two requests for one schema.
	retryInterval = time.Second
	warnInterval  = 30 * time.Second

	// A registry's replicas may not know a schema for a moment after it is registered. So "not found" is believed
	// only this long after the record was written, or after the first such answer.
	replicationGrace = 10 * time.Second
	// missingLasts is how long that answer is used. Ids are given out in turn, so a missing one may come to exist.
	missingLasts = 5 * time.Second

	// At maxSchemas, those that have been unused for a sweepInterval are forgotten. A new schema waits until one is.
	maxSchemas    = 10_000
	sweepInterval = time.Minute
)

var (
	// ErrNotLoaded is Decode's error for a frame that is not Ready.
	ErrNotLoaded = errors.New("its schema has not been fetched from the registry")
	// ErrTooLarge is Decode's error for JSON that would be over the limit.
	ErrTooLarge = errors.New("is too large as JSON")

	errNoRegistry = errors.New("this process has no --schema-registry")
)

// Config holds what New needs. Every field is optional.
type Config struct {
	URLs           []string // each is tried until one answers. With none, no schema is ever ready
	User, Password string
	TLS            *tls.Config
	Metrics        *metrics.Set
	Logger         *slog.Logger
}

// Registry is a cache of a registry's schemas. It is safe for concurrent use.
type Registry struct {
	clients []*sr.Client // one for each URL. The library would not go on to the next after a 5xx
	life    context.Context
	end     context.CancelFunc
	http    *http.Client
	log     *slog.Logger
	fetches sync.WaitGroup

	failures *metrics.Counter

	mu                     sync.RWMutex
	schemas                map[id]*entry
	fetching               int
	lastSweep, lastWarning time.Time
}

// entry is what is known of one schema. Registry.mu guards all but used.
type entry struct {
	decoder decoder // nil until the schema is fetched

	fetching     bool
	answeredAt   time.Time
	failure      error     // of the last fetch
	missingSince time.Time // zero unless the registry last said "not found"

	used atomic.Bool // since the last sweep
}

// New returns a Registry, and makes no request. Close it to end those in progress.
func New(cfg Config) (*Registry, error) {
	set := cmp.Or(cfg.Metrics, metrics.NewSet())
	r := &Registry{
		log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), schemas: map[id]*entry{},
		http:     &http.Client{Transport: &http.Transport{TLSClientConfig: cfg.TLS, IdleConnTimeout: time.Minute}},
		failures: set.GetOrCreateCounter("hooklane_schema_fetch_errors_total"),
	}
	r.http.Timeout = requestTimeout
	for _, url := range cfg.URLs {
		options := []sr.ClientOpt{sr.URLs(url), sr.HTTPClient(r.http), sr.UserAgent("Hooklane")}
		if cfg.User != "" {
			options = append(options, sr.BasicAuth(cfg.User, cfg.Password))
		}
		client, err := sr.NewClient(options...)
		if err != nil {
			return nil, err
		}
		r.clients = append(r.clients, client)
	}
	r.life, r.end = context.WithCancel(context.Background())
	set.GetOrCreateGauge("hooklane_schemas", func() float64 {
		r.mu.RLock()
		defer r.mu.RUnlock()
		return float64(len(r.schemas))
	})
	return r, nil
}

// Close must not run beside Ready.
func (r *Registry) Close() error {
	r.end()
	r.fetches.Wait()
	r.http.CloseIdleConnections()
	return nil
}

// Ready reports whether Decode has its final answer for a frame of a record that was written at some time.
// If not, it has the schema fetched, and must be asked again.
func (r *Registry) Ready(f Frame, written time.Time) bool {
	if d, _ := r.lookUp(f.schema); d != nil {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	e := r.entryOf(f.schema, now)
	switch {
	case e == nil:
		return false
	case e.decoder != nil || e.isMissing(written, now):
		return true
	case !e.fetching && r.fetching < maxFetches && now.Sub(e.answeredAt) >= retryInterval:
		e.fetching = true
		r.fetching++
		r.fetches.Go(func() { r.load(f.schema, e) })
	}
	return false
}

func (e *entry) isMissing(written, now time.Time) bool {
	settled := e.answeredAt.Add(-replicationGrace)
	return !e.missingSince.IsZero() && e.failure == nil && now.Sub(e.answeredAt) < missingLasts &&
		(written.Before(settled) || e.missingSince.Before(settled))
}

// Failure returns why the last fetch of a frame's schema failed, or nil if it did not, or if the schema is only missing.
func (r *Registry) Failure(f Frame) error {
	if r == nil {
		return errNoRegistry
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if e := r.schemas[f.schema]; e != nil {
		return e.failure
	}
	return nil
}

// Has reports whether a frame's schema is in the cache.
func (r *Registry) Has(f Frame) bool {
	if r == nil {
		return false
	}
	d, _ := r.lookUp(f.schema)
	return d != nil
}

// lookUp returns no decoder for a schema that is not fetched.
func (r *Registry) lookUp(schema id) (_ decoder, missing bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	e := r.schemas[schema]
	if e == nil {
		return nil, false
	}
	if !e.used.Load() { // a store would move the cache line between the cores at each record
		e.used.Store(true)
	}
	return e.decoder, !e.missingSince.IsZero()
}

// entryOf adds an entry if there is none. It returns nil if the cache is full. The caller holds mu.
func (r *Registry) entryOf(schema id, now time.Time) *entry {
	if e := r.schemas[schema]; e != nil {
		return e
	}
	if len(r.schemas) >= maxSchemas && now.Sub(r.lastSweep) >= sweepInterval {
		maps.DeleteFunc(r.schemas, func(_ id, e *entry) bool { return !e.used.Swap(false) })
		r.lastSweep = now
	}
	if len(r.schemas) >= maxSchemas {
		r.warn(schema, fmt.Errorf("%d other schemas are in use", maxSchemas), now)
		return nil
	}
	e := new(entry)
	e.used.Store(true)
	r.schemas[schema] = e
	return e
}

func (r *Registry) load(schema id, e *entry) {
	d, err := r.fetch(schema)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fetching--
	e.decoder, e.fetching, e.failure, e.answeredAt = d, false, nil, time.Now()
	switch {
	case errors.Is(err, errMissing):
		e.missingSince = cmp.Or(e.missingSince, e.answeredAt)
	case err != nil:
		// missingSince stays, so that a record that was found Ready does not hold a worker through the outage.
		e.failure = err
		r.failures.Inc()
		r.warn(schema, err, e.answeredAt)
	default:
		e.missingSince = time.Time{}
	}
}

// warn is called with mu held.
func (r *Registry) warn(schema id, err error, now time.Time) {
	if now.Sub(r.lastWarning) >= warnInterval && r.life.Err() == nil {
		r.lastWarning = now
		r.log.Warn("cannot fetch a schema, so the topic that needs it waits", "schema", schema.String(), "error", err)
	}
}

// Options say how much of a record to decode.
type Options struct {
	MaxBytes int // of the JSON
	// Fields, unless nil, are the only top-level fields that the caller will read. The others may be left out.
	Fields []string
	// Locate names up to MaxLocated top-level fields that the caller will look for.
	Locate []string
}

// MaxLocated is more top-level fields than a mapping is likely to read.
const MaxLocated = 8

// Span is where a value is in some JSON. The zero Span is nowhere.
type Span struct{ Start, End int32 }

// Decoded is a key or a value as JSON.
type Decoded struct {
	JSON []byte
	Name string // the full name of its Avro record or Protobuf message, if it has one
	// Located has the values of Options.Locate, in that order, if the decoder has come across them.
	Located [MaxLocated]Span
	// Message is set for Protobuf, whose JSON has names in lowerCamelCase, and lacks the fields that have their defaults.
	Message protoreflect.MessageDescriptor
}

// decoder is a compiled schema.
type decoder interface {
	// decode appends the JSON to dst. It may write somewhat past the limit before it notices.
	decode(dst []byte, f Frame, o Options) (Decoded, error)
}

var scratches = sync.Pool{New: func() any { return new([]byte) }}

// Decode returns valid JSON in memory of its own. An error continues a sentence about the key or the value,
// and quotes neither. A nil Registry has no schema loaded.
func (r *Registry) Decode(f Frame, o Options) (Decoded, error) {
	if r == nil {
		return Decoded{}, ErrNotLoaded
	}
	d, missing := r.lookUp(f.schema)
	switch {
	case missing && f.schema == id{}:
		return Decoded{}, errors.New("names the schema 0, as an id of 8 bytes would: write Confluent's 4-byte ids")
	case missing:
		return Decoded{}, fmt.Errorf("names the schema %s, which the registry does not have, or not with its references", f.schema)
	case d == nil:
		return Decoded{}, ErrNotLoaded
	}
	scratch := scratches.Get().(*[]byte)
	defer scratches.Put(scratch)
	decoded, err := d.decode((*scratch)[:0], f, o)
	switch {
	case errors.Is(err, ErrTooLarge), len(decoded.JSON) > o.MaxBytes:
		return Decoded{}, ErrTooLarge
	case err != nil:
		return Decoded{}, fmt.Errorf("cannot be read with its schema, %s: %w", f.schema, err)
	}
	*scratch, decoded.JSON = decoded.JSON, append([]byte(nil), decoded.JSON...)
	return decoded, nil
}
