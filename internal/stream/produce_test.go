package stream_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

func text(s string) func([]byte) []byte {
	return func(dst []byte) []byte { return append(dst, s...) }
}

func TestOutboxKeepsRecordsApartAsItsBufferGrowsAndIsReused(t *testing.T) {
	s, names := streamtest.Local(t)
	var out stream.RecordBuffer
	for i := range 300 {
		out.Add(names.Dead, fmt.Sprint(i), text(strings.Repeat("x", i)))
		if i%100 < 99 {
			continue
		}
		if err := out.Flush(t.Context(), s); err != nil || out.Bytes() != 0 {
			t.Fatalf("Flush returned %v and left %d bytes", err, out.Bytes())
		}
	}
	for i, r := range streamtest.Read(t, s, names.Dead, 300) {
		if string(r.Key) != fmt.Sprint(i) || r.Value == nil || string(r.Value) != strings.Repeat("x", i) {
			t.Fatalf("record %d is %q: %q", i, r.Key, r.Value)
		}
	}
}

// retainer fails, and keeps the records as a stream may.
type retainer struct {
	stream.Stream
	kept []stream.Record
}

func (s *retainer) Produce(_ context.Context, records []stream.Record) error {
	s.kept = records
	return stream.ErrClosed
}

func TestOutboxLeavesTheBytesOfAFailedFlushAlone(t *testing.T) {
	var (
		out stream.RecordBuffer
		s   retainer
	)
	out.Add("topic", "k", text("first"))
	if err := out.Flush(t.Context(), &s); !errors.Is(err, stream.ErrClosed) || out.Bytes() != 0 {
		t.Fatalf("Flush returned %v and left %d bytes", err, out.Bytes())
	}
	out.Add("topic", "k", text("other"))
	if got := string(s.kept[0].Value); got != "first" {
		t.Errorf("the stream now sees %q", got)
	}
}
