package streamtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/internal/stream"
)

func recordsComeBack(f fixture) {
	topic := f.topic("records", 1)
	at := time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	want := []stream.Record{
		{Key: []byte("k"), Value: []byte("\x00\xff\r\n bytes")},
		{Key: []byte("tombstone")},
		{Key: []byte{}, Value: []byte{}},
		{Value: []byte("no key")},
		{Value: []byte("v"), Headers: []stream.Header{{Key: "a", Value: []byte("1")}, {Key: "a", Value: []byte{}}, {Key: "é"}}},
		{Value: []byte("w"), Headers: []stream.Header{{Key: "b", Value: []byte("2")}}},
	}
	var sent []stream.Record
	for i := range want {
		want[i].Topic, want[i].Offset, want[i].Time = topic, int64(i), at
		r := want[i].Clone()
		r.Time, r.Partition, r.Offset = at.Add(999*time.Microsecond), 7, 7
		sent = append(sent, r)
	}
	f.produce()
	f.produce(sent...)
	clear(sent[0].Value) // the caller has its memory back
	before := time.Now().Truncate(time.Millisecond)
	f.produce(stream.Record{Topic: topic})

	got := Read(f, f.s, topic, len(want)+1)
	for i, w := range want {
		if got[i].Time.Equal(at) {
			got[i].Time = at
		}
		w.Epoch = got[i].Epoch // only a broker has one
		if !reflect.DeepEqual(got[i], w) {
			f.Errorf("got %#v, want %#v", got[i], w)
		}
	}
	if stamped := got[len(want)].Time; stamped.Before(before) || stamped.After(time.Now()) {
		f.Errorf("a record with no time got %v, want about %v", stamped, before)
	}
}

func keysPickPartitions(f fixture) {
	const partitions = 7
	// What the Java client's murmur2 returns.
	hashes := map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107, "a-little-bit-long-string": -985981536}
	topic := f.topic("keys", partitions)
	for key := range hashes {
		f.produce(stream.Record{Topic: topic, Key: []byte(key)})
	}
	for _, r := range Read(f, f.s, topic, len(hashes)) {
		if want := hashes[string(r.Key)] & 0x7fffffff % partitions; r.Partition != want {
			f.Errorf("key %q is on partition %d, want %d", r.Key, r.Partition, want)
		}
	}
}

func producersKeepOrder(f fixture) {
	const producers, calls, perCall = 8, 10, 25
	topics := []string{f.topic("a", 4), f.topic("b", 4)}
	live := f.follow(topics[0], stream.AtBeginning)
	var group errgroup.Group
	for p := range producers {
		group.Go(func() error {
			for call := range calls {
				var records []stream.Record
				for _, r := range Numbered("", call*perCall, (call+1)*perCall) {
					for _, topic := range topics {
						records = append(records, stream.Record{Topic: topic, Key: fmt.Append(nil, p), Value: r.Value})
					}
				}
				if err := f.s.Produce(f.ctx, records); err != nil {
					return err
				}
			}
			return nil
		})
	}
	const total = producers * calls * perCall
	first := Poll(f, live, total)
	must(f, group.Wait())

	for _, records := range [][]stream.Record{first, Read(f, f.s, topics[1], total)} {
		next := map[string]int{}
		for _, r := range records {
			if want := fmt.Sprint(next[string(r.Key)]); string(r.Value) != want {
				f.Fatalf("key %s: got %s, want %s", r.Key, r.Value, want)
			}
			next[string(r.Key)]++
		}
		ends := f.ends(records[0].Topic)
		if len(ends) != 4 {
			f.Errorf("Ends has %d partitions, want 4", len(ends))
		}
		maps.DeleteFunc(ends, func(_ stream.Partition, end int64) bool { return end == 0 })
		if want := After(records); !maps.Equal(ends, want) {
			f.Errorf("Ends = %v, want %v", ends, want)
		}
	}
}

func followFromEnd(f fixture) {
	topic := f.topic("tail", 3)
	f.produce(Numbered(topic, 0, 10)...)
	r := f.follow(topic, stream.AtEnd)
	fresh := Numbered(topic, 10, 30)
	f.produce(fresh...)
	f.wantSameValues(Poll(f, r, len(fresh)), fresh)
}

func (f fixture) wantSameValues(got, want []stream.Record) {
	f.Helper()
	g, w := Values(got), Values(want)
	slices.Sort(g)
	slices.Sort(w)
	if !slices.Equal(g, w) {
		f.Errorf("got %v, want %v", g, w)
	}
}

func sizeLimits(f fixture) {
	topic := f.topic("large", 1)
	value := make([]byte, recordLimit-1)
	rand.Read(value)
	largest := stream.Record{Topic: topic, Key: []byte("k"), Value: value}
	over := largest
	over.Headers = []stream.Header{{Key: "h"}}
	f.wantError("one byte over", f.s.Produce(f.ctx, []stream.Record{over}), stream.ErrTooLarge)
	f.produce(largest)
	if got := Read(f, f.s, topic, 1)[0]; !bytes.Equal(got.Value, value) || got.Headers != nil {
		f.Error("the largest record came back changed")
	}

	// The limit is on a record, not on a call.
	small := stream.Topic{Name: f.prefix + "small", Partitions: 1, MaxRecordBytes: 10_000}
	must(f, f.s.Ensure(f.ctx, small))
	var records []stream.Record
	for part := range slices.Chunk(value[:200_000], 2000) {
		records = append(records, stream.Record{Topic: small.Name, Value: part})
	}
	f.produce(records...)
	f.wantSameValues(Read(f, f.s, small.Name, len(records)), records)
}

func pollsAreBounded(f fixture) {
	topic := f.topic("backlog", 2)
	records := Numbered(topic, 0, 400)
	for i := range records {
		records[i].Value = bytes.Repeat(records[i].Key, 30_000/len(records[i].Key))
	}
	f.produce(records...)
	r := f.follow(topic, stream.AtBeginning)
	for seen := 0; seen < len(records); {
		polled, size := Poll(f, r, 1), 0
		for _, record := range polled {
			if bytes.Count(record.Value, record.Key) != 30_000/len(record.Key) {
				f.Fatalf("record %s came back changed", record.Key)
			}
			size += record.Bytes()
		}
		seen += len(polled)
		if size > 4<<20 {
			f.Fatalf("one poll returned %d bytes", size)
		}
	}
}

func compactedReachesEnds(f fixture) {
	topic := stream.Topic{Name: f.prefix + "compacted", Partitions: 1, Compact: true}
	must(f, f.s.Ensure(f.ctx, topic))
	f.produce(Numbered(topic.Name, 0, 3)...)
	f.produce(stream.Record{Topic: topic.Name, Key: []byte("0"), Value: []byte("new")},
		stream.Record{Topic: topic.Name, Key: []byte("1")})

	end, state := f.ends(topic.Name)[stream.Partition{Topic: topic.Name}], map[string]string{}
	r := f.follow(topic.Name, stream.AtBeginning)
	for next := int64(0); next < end; {
		for _, record := range Poll(f, r, 1) {
			state[string(record.Key)] = string(record.Value)
			if record.Value == nil {
				delete(state, string(record.Key))
			}
			next = record.Offset + 1
		}
	}
	if want := map[string]string{"0": "new", "2": "2"}; !maps.Equal(state, want) {
		f.Errorf("got %v, want %v", state, want)
	}
	if f.s.Produce(f.ctx, []stream.Record{{Topic: topic.Name, Value: []byte("v")}}) == nil {
		f.Error("a compacted topic took a record with no key")
	}
}

func ensure(f fixture) {
	names := stream.NamesFor(f.prefix)
	var together errgroup.Group
	for range 3 {
		together.Go(func() error { return f.s.Ensure(f.ctx, names.Topics(2, 1<<20)...) })
	}
	must(f, together.Wait())

	for _, c := range []struct {
		topic stream.Topic
		fault string
	}{
		{stream.Topic{Name: names.Deliveries, Partitions: 3, ExactPartitions: true}, "has 2 partitions, but must have 3"},
		{stream.Topic{Name: names.Deliveries, Partitions: 2, Compact: true}, "compact"},
		{stream.Topic{Name: names.Config, Partitions: 1}, "compact"},
		{stream.Topic{Name: names.Outcomes, Partitions: 3}, ""},
		{stream.Topic{Name: names.Config, Partitions: 3, External: true, MaxRecordBytes: 8 << 20}, ""},
	} {
		err := f.s.Ensure(f.ctx, c.topic)
		if c.fault == "" {
			must(f, err)
		} else if text := fmt.Sprint(err); !strings.Contains(text, c.fault) || !strings.Contains(text, c.topic.Name) {
			f.Errorf("Ensure(%+v) = %v, want the topic and %q", c.topic, err, c.fault)
		}
	}
	if got := len(f.ends(names.Outcomes)); got != 2 {
		f.Errorf("Ensure changed the partitions to %d", got)
	}
}

func missingTopic(f fixture) {
	topic := f.prefix + "missing"
	var calls errgroup.Group
	for name, call := range map[string]func() error{
		"Produce": func() error { return f.s.Produce(f.ctx, Numbered(topic, 0, 1)) },
		"Ends":    func() error { _, err := f.s.Ends(f.ctx, topic); return err },
		"Follow":  func() error { _, err := f.s.Follow(f.ctx, topic, stream.AtBeginning); return err },
		"Join": func() error {
			_, err := f.s.Join(f.ctx, stream.Group{Name: topic, Topics: []string{topic}})
			return err
		},
	} {
		calls.Go(func() error {
			if err := call(); !strings.Contains(fmt.Sprint(err), "topic "+topic+" does not exist") {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
	must(f, calls.Wait())
}

func cancelledAndClosed(f fixture) {
	topic := f.topic("quiet", 1)
	r := f.follow(topic, stream.AtBeginning)
	brief, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
	defer cancel()
	_, err := r.Poll(brief)
	f.wantError("Poll on an empty topic", err, context.DeadlineExceeded)
	f.wantError("Produce", f.s.Produce(brief, Numbered(topic, 0, 1)), context.DeadlineExceeded)

	after := Numbered(topic, 1, 2)
	f.produce(after...)
	f.wantSameValues(Poll(f, r, 1), after)

	must(f, r.Close())
	_, err = r.Poll(f.ctx)
	f.wantError("Poll", err, stream.ErrClosed)
	must(f, f.s.Close())
	f.wantError("Produce", f.s.Produce(f.ctx, after), stream.ErrClosed)
	f.wantError("Ensure", f.s.Ensure(f.ctx, stream.Topic{Name: topic, Partitions: 1}), stream.ErrClosed)
	_, err = f.s.Ends(f.ctx, topic)
	f.wantError("Ends", err, stream.ErrClosed)
	_, err = f.s.Follow(f.ctx, topic, stream.AtEnd)
	f.wantError("Follow", err, stream.ErrClosed)
	_, err = f.s.Join(f.ctx, stream.Group{Name: topic, Topics: []string{topic}})
	f.wantError("Join", err, stream.ErrClosed)
}
