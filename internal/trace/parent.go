package trace

import (
	"bytes"
	"encoding/hex"
	"strings"

	"hooklane/internal/stream"
)

// Header carries a producer's context, on a request or a record, as W3C Trace
// Context defines it:
//
//	version-traceid-spanid-flags, in 2, 32, 16 and 2 hex digits
const Header = "traceparent"

const (
	headerBytes  = 55
	traceIDBytes = 16
	spanIDBytes  = 8
	sampledFlag  = 1
)

// parent is the span that a producer names.
type parent struct {
	trace   [traceIDBytes]byte
	span    [spanIDBytes]byte
	sampled bool
}

// parseParent allows space, capitals, and the quotes that Kafka Connect's JSON
// converter puts around a header.
func parseParent(text []byte) (p parent, ok bool) {
	text = bytes.Trim(text, " \t\r\n\"")
	if len(text) < headerBytes || text[2] != '-' || text[35] != '-' || text[52] != '-' {
		return parent{}, false
	}
	var version, flags [1]byte
	hasIDs := unhex(p.trace[:], text[3:35]) && unhex(p.span[:], text[36:52])
	if !hasIDs || !unhex(version[:], text[:2]) || !unhex(flags[:], text[53:55]) {
		return parent{}, false
	}
	// Only later versions may add fields.
	if version[0] == 0xff || len(text) > headerBytes && (version[0] == 0 || text[headerBytes] != '-') {
		return parent{}, false
	}
	if p.trace == [traceIDBytes]byte{} || p.span == [spanIDBytes]byte{} {
		return parent{}, false
	}
	p.sampled = flags[0]&sampledFlag != 0
	return p, true
}

func unhex(dst, text []byte) bool {
	_, err := hex.Decode(dst, text)
	return err == nil
}

// parentOf reads the last such header, as Kafka's own clients do.
func parentOf(r *stream.Record) (p parent, ok bool) {
	for _, h := range r.Headers {
		if len(h.Key) == len(Header) && strings.EqualFold(h.Key, Header) {
			p, ok = parseParent(h.Value)
		}
	}
	return p, ok
}

// Carry adds a request's traceparent to the records made from it, if it is valid.
func Carry(traceparent string, records []stream.Record) {
	value := []byte(strings.Trim(traceparent, " \t\""))
	if _, ok := parseParent(value); !ok {
		return
	}
	for i := range records {
		records[i].Headers = append(records[i].Headers, stream.Header{Key: Header, Value: value[:headerBytes]})
	}
}
