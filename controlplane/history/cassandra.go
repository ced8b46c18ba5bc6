package history

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

const cassandraCalls = 64 // the concurrent queries of one call to the store

// cassandraStore cuts each list into partitions by slot, which for most is the day,
// and by bucket, which spreads a busy list over the nodes. The table "partitions"
// names the partitions that exist, so that a quiet list costs few reads.
type cassandraStore struct {
	cfg *Config
	url cassandraURL

	session *gocql.Session // set by migrate

	registered *lru.Cache[partition, time.Time] // when each was last written to the table "partitions"

	mu     sync.Mutex
	closed bool
}

// partition is a part of a list.
type partition struct {
	list   string
	slot   int64
	bucket int
}

func openCassandra(cfg *Config) (*cassandraStore, error) {
	url, err := parseCassandraURL(cfg.URL)
	announced, _ := lru.New[partition, time.Time](maxRegistered) // fails only if the size is not positive
	return &cassandraStore{cfg: cfg, url: url, registered: announced}, err
}

func (s *cassandraStore) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.session != nil {
		s.session.Close()
	}
	return nil
}

func (*cassandraStore) waiting() int { return 0 }

// expire has nothing to do: each row has a time to live.
func (*cassandraStore) expire(context.Context, *table, int64) error { return nil }

// wrapCassandraError treats every error as transient, except that of a wrong statement.
func wrapCassandraError(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if e, ok := errors.AsType[gocql.RequestError](err); ok && e.Code() >= gocql.ErrCodeSyntax {
		return fmt.Errorf("cassandra: %w", err)
	}
	return fmt.Errorf("%w: cassandra: %w", ErrUnavailable, err)
}

// listName joins the values of a key. None holds a space.
func listName(ix *index, key []any) string {
	name := []byte(ix.name)
	for _, value := range key {
		name = fmt.Append(name, " ", reflect.Indirect(reflect.ValueOf(value)))
	}
	return string(name)
}

func slotOf(ix *index, at int64) int64 {
	if at < 0 {
		return -1
	}
	return at / ix.width
}

func selectFrom(ix *index) string {
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s = ?", strings.Join(ix.columns, ", "), ix.name,
		strings.Join(ix.key, " = ? AND "))
}

// each runs a statement with each list of values, and visits the rows one at a time until visit returns false.
func (s *cassandraStore) each(ctx context.Context, ix *index, statement string, lists [][]any, visit func(row) bool) error {
	var mu sync.Mutex
	more := true
	inTurn := func(r row) bool {
		mu.Lock()
		defer mu.Unlock()
		more = more && visit(r)
		return more
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(cassandraCalls)
	for _, values := range lists {
		reads.Go(func() error {
			rows := s.session.Query(statement, values...).IterContext(ctx)
			for r := ix.newRow(); rows.Scan(fieldsOf(r)...) && inTurn(r); {
				r = ix.newRow()
			}
			return rows.Close()
		})
	}
	return wrapCassandraError(reads.Wait())
}

func (s *cassandraStore) lookUp(
	ctx context.Context, ix *index, within period, prefix []any, last []string, visit func(row) bool,
) error {
	statement := selectFrom(ix)
	var rest []any
	if ix.width > 0 { // only tallies are looked up in a list, by one minute, and they stay in bucket 0
		statement, rest = statement+" AND slot = ? AND bucket = 0", []any{slotOf(ix, within.from)}
	}
	if ix.order[0] == "at_us" {
		statement, rest = statement+" AND at_us >= ? AND at_us < ?", append(rest, within.from, within.to)
	}
	keys := make([][]any, len(last))
	for i, text := range last {
		keys[i] = slices.Concat(prefix, []any{text}, rest)
	}
	return s.each(ctx, ix, statement, keys, visit)
}

// dump reads one page of the table's first index. No index is by time alone, so it passes the rows of other periods too.
func (s *cassandraStore) dump(ctx context.Context, t *table, within period, after string) (all []row, next string, _ error) {
	ix := indexes[slices.IndexFunc(indexes, func(ix *index) bool { return ix.table == t })]
	state, err := hex.DecodeString(after)
	if err != nil {
		return nil, "", err
	}
	pageRows := rowsPerDump
	if t == payloads { // a page has no limit in bytes
		pageRows = payloadsPerRead
	}
	rows := s.session.Query("SELECT " + strings.Join(t.columns, ", ") + " FROM " + ix.name).
		PageSize(pageRows).PageState(state).IterContext(ctx)
	next = hex.EncodeToString(rows.PageState())
	for r := t.newRow(); rows.Scan(fieldsOf(r)...); r = t.newRow() {
		if t.forever || within.holds(r.place().At) {
			all = append(all, r)
		}
	}
	return all, next, wrapCassandraError(rows.Close())
}

// count does not know, since Cassandra would have to read every row.
func (*cassandraStore) count(context.Context, *table, period) (int64, error) { return 0, nil }

// days reads the whole table "partitions".
func (s *cassandraStore) days(ctx context.Context, t *table) ([]int64, error) {
	ix := map[*table]*index{events: eventsByTime, attempts: attemptsByEndpoint}[t]
	starts := map[int64]bool{}
	directory := s.session.Query(`SELECT list, slot FROM partitions`).IterContext(ctx)
	for p := (partition{}); directory.Scan(&p.list, &p.slot); {
		if strings.HasPrefix(p.list, ix.name+" ") {
			starts[p.slot*dayMicros] = true
		}
	}
	return slices.Sorted(maps.Keys(starts)), wrapCassandraError(directory.Close())
}

func (*cassandraStore) traits() traits {
	return traits{batchBytes: 2 << 20, flushInterval: shortFlushInterval}
}

// scan reads ever more slots at a time, until it has enough rows.
func (s *cassandraStore) scan(ctx context.Context, ix *index, key []any, span model.Span) (all []row, err error) {
	direction := " DESC"
	if span.Rising {
		direction = " ASC"
	}
	condition, bounds := ix.between(span)
	rest := " AND " + condition + " ORDER BY " + ix.order[0] + direction + " LIMIT ?"
	if ix.width == 0 { // the key has one partition
		err = s.each(ctx, ix, selectFrom(ix)+rest, [][]any{slices.Concat(key, bounds, []any{span.Limit})}, gather(&all))
		return all, err
	}
	statement := selectFrom(ix) + " AND slot = ? AND bucket = ?" + rest
	directory := s.session.Query(`SELECT slot, bucket FROM partitions WHERE list = ? AND slot >= ? AND slot <= ? ORDER BY slot`+direction,
		listName(ix, key), slotOf(ix, span.Low.At), slotOf(ix, span.High.At)).PageSize(256).IterContext(ctx)

	var p partition
	more := directory.Scan(&p.slot, &p.bucket)
	for n := 1; more && len(all) < span.Limit && err == nil; n = min(4*n, cassandraCalls) {
		// Take n partitions, and then the rest of the last slot, whose buckets are in no order.
		var reads [][]any
		for lastSlot := p.slot; more && (len(reads) < n || p.slot == lastSlot); {
			reads = append(reads, slices.Concat(key, []any{p.slot, p.bucket}, bounds, []any{span.Limit}))
			lastSlot = p.slot
			more = directory.Scan(&p.slot, &p.bucket)
		}
		err = s.each(ctx, ix, statement, reads, gather(&all))
		all = inOrder(ix, all, span.Rising)
	}
	return all[:min(len(all), span.Limit)], errors.Join(err, wrapCassandraError(directory.Close()))
}

// inOrder also drops the copies of a row that was written again, to another bucket.
func inOrder(ix *index, rows []row, rising bool) []row {
	compare := func(a, b row) int {
		return cmp.Or(ix.placeOf(a).Compare(ix.placeOf(b)), a.place().Compare(*b.place()))
	}
	slices.SortFunc(rows, compare)
	if !rising {
		slices.Reverse(rows)
	}
	return slices.CompactFunc(rows, func(a, b row) bool { return compare(a, b) == 0 })
}

const (
	buckets = 16
	// busyRows in one batch make a list busy. A quiet list stays in bucket 0.
	busyRows = 4
	// rowsPerStatement go to one partition together, which makes them one write.
	rowsPerStatement = 100

	maxRegistered = 1 << 20
	// A partition is registered again after this long, so that its entry outlives its last row.
	registerEvery = 6 * time.Hour
)

// insert writes table after table, so that what refers to a row comes after it.
func (s *cassandraStore) insert(ctx context.Context, b batch) error {
	for _, t := range tables {
		// Lookups come first, since a list is checked against them.
		for _, lists := range []bool{false, true} {
			writes, ctx := errgroup.WithContext(ctx)
			writes.SetLimit(cassandraCalls)
			for _, ix := range indexes {
				if ix.table == t && lists == (ix.width > 0) {
					s.insertInto(ctx, writes, ix, b[t])
				}
			}
			if err := writes.Wait(); err != nil {
				return wrapCassandraError(err)
			}
		}
	}
	return nil
}

func (s *cassandraStore) insertInto(ctx context.Context, writes *errgroup.Group, ix *index, rows []row) {
	names := ix.columns
	if ix.width > 0 {
		names = slices.Concat(names, []string{"slot", "bucket"})
	}
	statement := "INSERT INTO " + ix.name + " (" + strings.Join(names, ", ") + ") " +
		"VALUES (" + database.Placeholders(len(names)) + ") USING TTL ?"
	if ix.rank != nil {
		statement += " AND TIMESTAMP ?"
	}
	byKey := map[string][]row{}
	for _, r := range rows {
		name := listName(ix, ix.pick(r, ix.key))
		byKey[name] = append(byKey[name], r)
	}
	for name, rows := range byKey {
		writes.Go(func() error { return s.insertList(ctx, ix, statement, name, rows) })
	}
}

// insertList writes rows that have one key, in their order.
func (s *cassandraStore) insertList(ctx context.Context, ix *index, statement, list string, rows []row) error {
	// The feed must become visible in its order, and a tally is written over and over. So neither is spread.
	spread := len(rows) >= busyRows && ix != eventsByOffset && ix != talliesByEndpoint
	for len(rows) > 0 {
		p := partition{list: list}
		if ix.width > 0 {
			p.slot = slotOf(ix, ix.placeOf(rows[0]).At)
			if spread {
				p.bucket = rand.IntN(buckets)
			}
			if err := s.register(ctx, ix, p); err != nil {
				return err
			}
		}
		together := s.session.Batch(gocql.UnloggedBatch)
		for len(rows) > 0 && together.Size() < rowsPerStatement &&
			(ix.width == 0 || slotOf(ix, ix.placeOf(rows[0]).At) == p.slot) {
			together.Query(statement, s.valuesOf(ix, p, rows[0])...)
			rows = rows[1:]
		}
		if err := together.ExecContext(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *cassandraStore) valuesOf(ix *index, p partition, r row) []any {
	values, life := fieldsOf(r), 0
	if ix.width > 0 {
		values = append(values, p.slot, p.bucket)
	}
	if !ix.forever {
		life = max(1, int((r.place().At-s.cfg.horizon(ix.table))/1e6)+1)
	}
	values = append(values, life)
	if ix.rank != nil {
		values = append(values, r.place().At+ix.rank(r))
	}
	return values
}

func (s *cassandraStore) register(ctx context.Context, ix *index, p partition) error {
	if at, known := s.registered.Get(p); known && time.Since(at) < registerEvery {
		return nil
	}
	life := s.cfg.keep(ix.table) + maxAhead + registerEvery
	err := s.session.Query(`INSERT INTO partitions (list, slot, bucket) VALUES (?, ?, ?) USING TTL ?`,
		p.list, p.slot, p.bucket, int(life.Seconds())).ExecContext(ctx)
	if err == nil {
		s.registered.Add(p, time.Now())
	}
	return err
}
