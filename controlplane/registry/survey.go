package registry

import (
	"context"
	"errors"
	"fmt"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// contents is what a config topic holds.
type contents struct {
	identity   string        // empty without a broker
	marker     *model.Marker // nil for an incomplete topic
	revision   int64         // the highest
	superseded []version     // which a crash left without their tombstones
}

// survey reads the config topic to its end. It waits out an outage of the brokers.
func survey(ctx context.Context, s stream.Stream, topic string) (found contents, err error) {
	if found.identity, err = s.Identity(ctx, topic); err != nil {
		return found, err
	}
	live, highest := map[string]version{}, map[object]int64{}
	err = stream.ReadToEnd(ctx, s, topic, func(record *stream.Record) error {
		if record.Value == nil {
			delete(live, string(record.Key))
			return nil
		}
		c, err := model.DecodeConfig(record.Value)
		if errors.Is(err, model.ErrVersion) { // the topic is sound, and this process is too old
			return fmt.Errorf("offset %d: %w", record.Offset, err)
		} else if err != nil {
			return fmt.Errorf("offset %d: %w; delete the topic, and run `hooklane config rebuild`", record.Offset, err)
		}
		if c.Kind == model.ConfigMarker {
			if !c.Marker.Completes(found.identity) {
				return nil
			}
			if c.Revision >= highest[object{c.Kind, c.ID}] {
				found.marker = c.Marker
			}
		}
		v := version{object{c.Kind, c.ID}, c.Revision}
		live[string(record.Key)], highest[v.object] = v, max(highest[v.object], v.revision)
		found.revision = max(found.revision, v.revision)
		return nil
	})
	for _, v := range live {
		if v.revision < highest[v.object] {
			found.superseded = append(found.superseded, v)
		}
	}
	return found, err
}
