package traffic

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"hooklane/internal/event"
	"hooklane/internal/stream"
	"hooklane/loadtest/ledger"
)

func TestEventsAreValidAndTheirBodiesAreRecognised(t *testing.T) {
	c, now := NewCorpus(), time.Now()
	for n := 0; n < corpusSize; n += 7 {
		value := c.appendEvent(nil, n, []byte("shop_3"), Address{Endpoint: 3, OrderingKey: n % 2})
		e, err := event.Parse(value, 2100)
		if err != nil || len(value) < 2000 || e.Tenant != "shop_3" || ParseID([]byte(e.ID)) != n || (e.OrderingKey != "") != (n%2 == 1) {
			t.Fatalf("%v: %d bytes: %s", err, len(value), value)
		}
		body := e.AppendBody(nil, now)
		if !c.IsBody(body, n) || !c.IsBody(c.AppendBody(nil, n, "2026-11-02T09:15:00Z"), n) {
			t.Fatalf("not recognised: %s", body)
		}
		reencoded := bytes.ReplaceAll(body, []byte(`\/`), []byte("/"))
		if c.IsBody(body, n+corpusSize) || c.IsBody(body[:len(body)-1], n) || c.IsBody(append(body, '\n'), n) || c.IsBody(reencoded, n) {
			t.Fatalf("an altered body passes for event %d", n)
		}
	}
}

func TestABatchCompressesOnlySoFar(t *testing.T) {
	var packed bytes.Buffer
	batch := bytes.Join(NewCorpus().data[:500], nil)
	w, _ := flate.NewWriter(&packed, flate.DefaultCompression)
	if _, err := w.Write(batch); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	if ratio := float64(len(batch)) / float64(packed.Len()); ratio > 3 {
		t.Errorf("it shrinks %.1f times", ratio)
	}
}

// service stands in for Hooklane. It delivers what it accepts at once.
type service struct {
	Generator
	seen []int
}

func newService(answer func(call int) error) *service {
	s, calls := new(service), 0
	s.Generator = Generator{Corpus: NewCorpus(), Ledger: ledger.New(), Logger: slog.New(slog.DiscardHandler)}
	s.Publish = func(_ context.Context, batch []stream.Record) error {
		calls++
		if err := answer(calls); err != nil {
			return err
		}
		for _, record := range batch {
			e, err := event.Parse(record.Value, 1<<20)
			if err != nil || string(record.Key) != e.Tenant {
				return ErrRefused
			}
			s.seen = append(s.seen, ParseID([]byte(e.ID)))
			s.Ledger.Arrive(ParseID([]byte(e.ID)), 0, time.Now(), true)
		}
		return nil
	}
	return s
}

func toFirst(int) Address { return Address{} }

func TestAStallDelaysEventsButDoesNotThinThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(func(call int) error {
			if call == 1 {
				time.Sleep(2 * time.Second)
			}
			return nil
		})
		start, stop := time.Now(), make(chan struct{})
		time.AfterFunc(time.Second, func() { close(stop) })
		if err := s.Run(t.Context(), Flow{Rate: 1000, Route: toFirst}, stop); err != nil {
			t.Fatal(err)
		}
		got := s.Ledger.Latency(start, start.Add(time.Second+1e6), func(int) bool { return true })
		if got.Events != 1000 || got.P50 < 1500*time.Millisecond {
			t.Errorf("got %+v", got)
		}
	})
}

func TestVerdicts(t *testing.T) {
	down := errors.New("connection reset")
	for name, c := range map[string]struct {
		answers []error // the last is repeated
		lose    int
		want    ledger.Balance
		err     error
	}{
		"sent again":     {answers: []error{down, nil, down, down, nil}, want: ledger.Balance{Accepted: 2500, Delivered: 2500}},
		"refused":        {answers: []error{ErrRefused, nil}, want: ledger.Balance{Accepted: 1500, Refused: 1000, Delivered: 1500}},
		"refused second": {answers: []error{down, ErrRefused, nil}, want: ledger.Balance{Accepted: 1500, Unknown: 1000, Delivered: 1500}},
		"never answered": {answers: []error{down}, want: ledger.Balance{Unknown: 1000}, err: down},
		"planted loss":   {answers: []error{nil}, lose: 1001, want: ledger.Balance{Accepted: 2500, Delivered: 1499, Missing: 1001}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newService(func(call int) error { return c.answers[min(call, len(c.answers))-1] })
				s.Lose = c.lose
				err := s.Run(t.Context(), Flow{Events: 2500, Route: toFirst}, nil)
				if got := s.Ledger.Balance(); got != c.want || !errors.Is(err, c.err) || !slices.IsSorted(s.seen) {
					t.Errorf("got %+v, %v; in order: %t", got, err, slices.IsSorted(s.seen))
				}
			})
		})
	}
}

func TestAFlowWithNoRateWaitsForDeliveries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, stop := newService(nil), make(chan struct{})
		s.Publish = func(context.Context, []stream.Record) error { return nil }
		time.AfterFunc(time.Second, func() { s.Ledger.Arrive(0, 0, time.Now(), true) })
		time.AfterFunc(2*time.Second, func() { close(stop) })
		err := s.Run(t.Context(), Flow{MaxOutstanding: 1500, Route: toFirst}, stop)
		if got := s.Ledger.Progress().Entered; err != nil || got != 1501 {
			t.Errorf("sent %d: %v", got, err)
		}
	})
}

func TestSizesComeInTheirShares(t *testing.T) {
	counts := map[int]int{}
	for _, data := range NewCorpus(Size{MinBytes, 0.5}, Size{1200, 0.49}, Size{64 << 10, 0.01}).data {
		if counts[len(data)+envelopeBytes]++; !json.Valid(data) {
			t.Fatalf("%s", data)
		}
	}
	if len(counts) != 3 || counts[MinBytes] < 2030 || counts[1200] < 1990 || counts[64<<10] < 38 {
		t.Error(counts)
	}
}
