package source

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream/streamtest"
)

// deleteBelow does what retention does.
func (f *fixture) deleteBelow(offset int64) {
	client, err := kgo.NewClient(kgo.SeedBrokers(streamtest.Brokers(f.t)...))
	must(f.t, err)
	defer client.Close()
	below := kadm.OffsetsList{{Topic: f.topic, At: offset}}
	deleted, err := kadm.NewClient(client).DeleteRecords(f.t.Context(), below.Offsets())
	must(f.t, errors.Join(err, deleted.Error()))
}

func TestEarliestIsWhereTheLogBeganAtTheChoice(t *testing.T) {
	f := newFixture(t)
	f.deleteBelow(1)
	f.expect(Earliest, 0, 1)
	f.deleteBelow(2)
	f.expect("", 0, 1)
}

func TestAnEarliestWithNoOffsetsIsWhereTheLogBeginsNow(t *testing.T) {
	f := newFixture(t)
	must(t, EnsureStarts(t.Context(), f.Broker, f.prefix))
	must(t, proposeStart(t.Context(), f.Broker, f.prefix, start{Version: startVersion, Topic: f.topic, Choice: Earliest}))
	f.deleteBelow(2)
	f.expect("", 0, 2)
}
