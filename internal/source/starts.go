package source

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"

	"hooklane/internal/stream"
)

// maxStartBytes has room for the offsets of tens of thousands of partitions.
const maxStartBytes = 512 << 10

// StartsTopic returns the name of the topic that holds the choices, and the settings of package shared.
func StartsTopic(prefix string) string { return prefix + "starts" }

// EnsureStarts creates the starts topic if it is missing. The topic has one
// partition, so that all processes agree on which record is first.
func EnsureStarts(ctx context.Context, s stream.Stream, prefix string) error {
	return s.Ensure(ctx, stream.Topic{
		Name: StartsTopic(prefix), Partitions: 1, ExactPartitions: true, Compact: true, MaxRecordBytes: maxStartBytes,
	})
}

// proposeStart gives each record a key of its own, so that compaction cannot put a later choice first.
func proposeStart(ctx context.Context, s stream.Stream, prefix string, proposed start) error {
	value, err := json.Marshal(proposed)
	if err != nil {
		return err
	}
	key := fmt.Appendf(nil, "%d/%s/%s", startVersion, proposed.Topic, rand.Text())
	return s.Produce(ctx, []stream.Record{{Topic: StartsTopic(prefix), Key: key, Value: value}})
}

// readStarts returns the first choice for each topic.
func readStarts(ctx context.Context, s stream.Stream, prefix string) (map[string]start, error) {
	first := map[string]start{}
	return first, stream.ReadToEnd(ctx, s, StartsTopic(prefix), func(r *stream.Record) error {
		var found start
		if json.Unmarshal(r.Value, &found) != nil || found.Version != startVersion {
			return fmt.Errorf("%s at offset %d: the record is damaged, or from a newer version", r.Topic, r.Offset)
		}
		if _, chosen := first[found.Topic]; !chosen {
			first[found.Topic] = found
		}
		return nil
	})
}
