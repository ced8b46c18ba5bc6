package local_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/stream"
	"hooklane/internal/stream/local"
	"hooklane/internal/stream/streamtest"
)

// produceEach gives each of the numbers below n a chunk of its own.
func produceEach(t *testing.T, s stream.Stream, topic string, n int) {
	t.Helper()
	for i := range n {
		must(t, s.Produce(t.Context(), streamtest.Numbered(topic, i, i+1)))
	}
}

func TestWhatTrimmingKeeps(t *testing.T) {
	t.Parallel()
	const retention = time.Hour
	for name, c := range map[string]struct {
		commits map[string]int64 // by group
		after   time.Duration
		want    string
	}{
		"the slowest group decides":  {map[string]int64{"a": 4, "b": 2}, time.Minute, "2 3"},
		"all consumed":               {map[string]int64{"a": 4}, time.Minute, ""},
		"consumed a moment ago":      {map[string]int64{"a": 4}, -time.Hour, "0 1 2 3"},
		"a group outlasts retention": {map[string]int64{"a": 4, "b": 0}, 2 * retention, "0 1 2 3"},
		"no group, within retention": {nil, retention / 2, "0 1 2 3"},
		"no group, after retention":  {nil, 2 * retention, ""},
	} {
		t.Run(name, func(t *testing.T) {
			options := local.Options{FS: vfs.NewMem()}
			s := open(t, "stream", options)
			ensure(t, s, stream.Topic{Name: "t", Partitions: 1, Retention: retention})
			produceEach(t, s, "t", 4)
			for group, offset := range c.commits {
				m := join(t, s, group, "t")
				if offset > 0 {
					must(t, m.Commit(t.Context(), stream.Offsets{{Topic: "t"}: offset}))
				}
				must(t, m.Close())
			}
			for range 2 {
				must(t, s.Close())
				s = open(t, "stream", options)
				must(t, s.SweepAfter(c.after))
			}
			p := stream.Partition{Topic: "t"}
			starts, err := s.Starts(t.Context(), "t")
			scanned := streamtest.Values(streamtest.Scan(t, s, p, 0, 4))
			if must(t, err); strings.Join(scanned, " ") != c.want || starts[p] != int64(4-len(scanned)) {
				t.Errorf("the topic starts at %d, and a scan gives %q", starts[p], scanned)
			}
			ends, err := s.Ends(t.Context(), "t")
			if end := ends[stream.Partition{Topic: "t"}]; err != nil || end != 4 {
				t.Errorf("the topic ends at %d (%v), want 4", end, err)
			}
			wantValues(t, contents(t, s, "t"), c.want)
		})
	}
}

func TestAnOpenReaderHoldsRecords(t *testing.T) {
	t.Parallel()
	s := open(t, "stream", local.Options{FS: vfs.NewMem()})
	ensure(t, s, stream.Topic{Name: "t", Partitions: 2, Retention: time.Minute})
	r := follow(t, s, "t")
	produceEach(t, s, "t", 3)
	must(t, s.SweepAfter(time.Hour))
	wantValues(t, streamtest.Values(drain(t, s, r, "t")), "0 1 2")
}

func TestAGroupLetsGoOfATopicItNoLongerReads(t *testing.T) {
	t.Parallel()
	s := open(t, "stream", local.Options{FS: vfs.NewMem()})
	for _, name := range []string{"kept", "dropped"} {
		ensure(t, s, stream.Topic{Name: name, Partitions: 1, Retention: time.Minute})
		produceEach(t, s, name, 2)
	}
	must(t, join(t, s, "group", "kept", "dropped").Close())
	must(t, join(t, s, "group", "kept").Close())
	must(t, s.SweepAfter(time.Hour))
	wantValues(t, contents(t, s, "kept"), "0 1")
	wantValues(t, contents(t, s, "dropped"), "")
}

func TestCompaction(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ writes, want string }{ // "a=" is a tombstone
		{"a=1 b=1 a=2", "b=1 a=2"},
		{"a=1 b=1 a= c=1 b=", "c=1 b="},
		{"a=1 a= a=2 b= c=", "a=2 c="},
		{"a=1 a=", "a="},
	} {
		for _, sweepEach := range []bool{false, true} {
			s := open(t, "stream", local.Options{FS: vfs.NewMem()})
			ensure(t, s, stream.Topic{Name: "t", Partitions: 1, Compact: true})
			for write := range strings.FieldsSeq(c.writes) {
				key, value, _ := strings.Cut(write, "=")
				r := stream.Record{Topic: "t", Key: []byte(key)}
				if value != "" {
					r.Value = []byte(value)
				}
				must(t, s.Produce(t.Context(), []stream.Record{r}))
				if sweepEach {
					must(t, s.SweepAfter(time.Hour))
				}
			}
			must(t, s.SweepAfter(time.Hour))
			var got []string
			for _, r := range drain(t, s, join(t, s, "new", "t"), "t") {
				got = append(got, string(r.Key)+"="+string(r.Value))
			}
			wantValues(t, got, c.want)
		}
	}
}

func TestSkipGapsPassesWhatCompactionRemoved(t *testing.T) {
	t.Parallel()
	s := open(t, "stream", local.Options{FS: vfs.NewMem()})
	ensure(t, s, stream.Topic{Name: "t", Partitions: 1, Compact: true})
	for range 3 {
		produceEach(t, s, "t", 1)
	}
	must(t, s.SweepAfter(time.Hour))
	p := stream.Partition{Topic: "t"}
	next, err := s.SkipGaps(t.Context(), stream.Offsets{p: 0})
	must(t, err)
	if next[p] != 2 {
		t.Errorf("moved to offset %d, but only offset 2 has a record", next[p])
	}
}

func TestDiskSpaceComesBackWhileIdle(t *testing.T) {
	t.Parallel()
	const records, recordBytes = 400, 100_000
	dir := t.TempDir()
	s := open(t, dir, local.Options{MinAge: time.Millisecond})
	ensure(t, s, stream.Topic{Name: "busy", Partitions: 8}, stream.Topic{Name: "kept", Partitions: 1})
	m := join(t, s, "group", "busy")
	value := make([]byte, recordBytes)
	rand.Read(value)
	for i := 0; i < records; i += 20 {
		batch := streamtest.Numbered("busy", i, i+20)
		for j := range batch {
			batch[j].Value = value
		}
		must(t, s.Produce(t.Context(), append(batch, stream.Record{Topic: "kept"})))
	}
	// Pebble keeps a few logs for reuse, so only its tables shrink.
	tableBytes := func() (total int64) {
		tables, err := filepath.Glob(filepath.Join(dir, "*.sst"))
		must(t, err)
		for _, table := range tables {
			if info, err := os.Stat(table); err == nil {
				total += info.Size()
			}
		}
		return total
	}
	eventually(t, "the records are in tables", func() bool { return tableBytes() > records*recordBytes/2 })
	must(t, m.Commit(t.Context(), streamtest.After(streamtest.Poll(t, m, records))))
	eventually(t, "the space is back", func() bool { return tableBytes() < recordBytes })
}
