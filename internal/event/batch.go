package event

import (
	"bytes"
	"fmt"
	"strings"

	"hooklane/internal/jsonscan"
)

// The limits of a batch.
const (
	MaxBatchEvents = 1000
	MaxBatchBytes  = 16 << 20
)

// batchDepth is well past maxDepth, so that an event a little too deep is
// refused by Parse, which lets the caller say which one it was.
const batchDepth = 16 * maxDepth

// SplitBatch returns the events of {"events":[…]}, of a bare array or of JSON Lines, unparsed, as slices of body.
// The error is an *Error.
func SplitBatch(body []byte) (events [][]byte, err error) {
	if len(body) > MaxBatchBytes {
		return nil, tooLarge("batch", len(body), MaxBatchBytes)
	}
	body = bytes.TrimPrefix(body, byteOrderMark)
	add := func(event []byte) {
		if len(events) <= MaxBatchEvents {
			events = append(events, event)
		}
	}
	list, err := listOf(body)
	switch {
	case err != nil:
		return nil, err
	case list != "":
		jsonscan.Walk(list, batchDepth, func(_, item string) { add(unview(item)) })
	default:
		for line := range bytes.Lines(body) {
			// Files that were joined have a byte-order mark on any line.
			if line = bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark)); len(line) > 0 {
				add(line)
			}
		}
	}
	switch {
	case len(events) == 0:
		return nil, &Error{Code: CodeInvalid, Field: "events", Message: "events must hold at least one event"}
	case len(events) > MaxBatchEvents:
		message := fmt.Sprintf("a batch may hold at most %d events", MaxBatchEvents)
		return nil, &Error{Code: CodeTooLarge, Field: "events", Message: message}
	}
	return events, nil
}

// listOf returns a batch's array of events, or nothing if the batch is JSON Lines.
func listOf(body []byte) (list string, _ error) {
	text := strings.TrimSpace(view(body))
	firstLine, _, several := strings.Cut(text, "\n")
	if several && strings.HasPrefix(text, "{") && jsonscan.Walk(firstLine, batchDepth, nil) {
		return "", nil
	}
	members, isEvent := 0, false
	err := checkJSON(body, "batch", batchDepth, func(name, value string) {
		members++
		isEvent = isEvent || strings.EqualFold(name, `"type"`)
		if strings.EqualFold(name, `"events"`) && value[0] == '[' {
			list = value
		}
	})
	switch {
	case err != nil:
		return "", err
	case text[0] == '[':
		return text, nil
	case isEvent && !several: // JSON Lines, with one line
		return "", nil
	case members != 1 || list == "":
		const message = `a batch must be {"events":[…]} and nothing else, an array of events, or one event on each line`
		return "", &Error{Code: CodeInvalid, Field: "events", Message: message}
	}
	return list, nil
}
