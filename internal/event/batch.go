package event

import (
	"fmt"
	"strings"
)

// The limits of a batch.
const (
	MaxBatchEvents = 1000
	MaxBatchBytes  = 16 << 20
)

// batchDepth is well past maxDepth, so that an event a little too deep is
// refused by Parse, which lets the caller say which one it was.
const batchDepth = 16 * maxDepth

// SplitBatch returns the events of {"events":[…]}, unparsed, as slices of body.
// The error is an *Error.
func SplitBatch(body []byte) ([][]byte, error) {
	if len(body) > MaxBatchBytes {
		return nil, tooLarge("batch", len(body), MaxBatchBytes)
	}
	root, err := object(body, "batch", batchDepth, nil)
	if err != nil {
		return nil, err
	}
	body = body[len(body)-len(root.Raw):]
	var events [][]byte
	for key, list := range root.ForEach {
		if !strings.EqualFold(key.Str, "events") || !list.IsArray() || events != nil {
			return nil, &Error{Code: CodeInvalid, Field: "events", Message: `a batch must be {"events":[…]} and nothing else`}
		}
		for _, e := range list.ForEach {
			if len(events) == MaxBatchEvents {
				message := fmt.Sprintf("a batch may hold at most %d events", MaxBatchEvents)
				return nil, &Error{Code: CodeTooLarge, Field: "events", Message: message}
			}
			events = append(events, body[e.Index-root.Index:][:len(e.Raw)])
		}
	}
	if len(events) == 0 {
		return nil, &Error{Code: CodeInvalid, Field: "events", Message: "events must hold at least one event"}
	}
	return events, nil
}
