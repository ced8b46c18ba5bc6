package service

import (
	"encoding/json"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/internal/model"
)

// instant is an optional time, as a string or a number.
type instant struct{ Optional[json.RawMessage] }

// Schema implements huma.SchemaProvider.
func (instant) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Examples: []any{"2026-11-02T09:15:00Z"}}
}

// millis rounds up, so that a window keeps its meaning. Null is zero.
func (i instant) millis(field string) (model.Millis, error) {
	if !i.HasValue() {
		return 0, nil
	}
	var text string
	if json.Unmarshal(i.Value, &text) != nil {
		text = string(i.Value)
	}
	t, err := model.ParseInstant(text)
	if err != nil {
		return 0, invalid(codeInvalid, field, err.Error())
	}
	if t = t.Add(time.Millisecond - 1); t.Year() > 9999 {
		return 0, invalid(codeInvalid, field, "must be before the year 10000")
	}
	return max(model.MillisOf(t), 0), nil
}
