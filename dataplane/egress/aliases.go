package egress

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"hooklane/internal/model"
)

// aliases repeats some of a request's headers under the names that another sender gave them,
// for the receivers that were written for that sender. The zero value repeats none.
type aliases struct {
	svix    bool
	outpost string // the start of Outpost's names, such as "x-outpost-"
}

func (c *Client) aliasesOf(s model.Signing) aliases {
	if s.Scheme == model.SchemeOutpost {
		// Outpost's operator can choose another prefix, which then shows in the signature's header.
		prefix, found := strings.CutSuffix(strings.ToLower(s.HeaderName()), "signature")
		if !found || prefix == "" {
			prefix = "x-outpost-"
		}
		return aliases{outpost: prefix}
	}
	return aliases{svix: c.cfg.SvixHeaders && !s.Scheme.KeyedByText()}
}

// includes reports whether appendTo sets a header, which the endpoint's own headers must then leave alone.
func (a aliases) includes(name string) bool {
	has := func(prefix string, rests ...string) bool {
		rest, found := strings.CutPrefix(strings.ToLower(name), prefix)
		return found && slices.Contains(rests, rest)
	}
	return a.svix && has("svix-", "id", "timestamp", "signature") ||
		a.outpost != "" && has(a.outpost, "event-id", "timestamp", "topic")
}

// appendTo takes the lines that the signer has written.
func (a aliases) appendTo(dst, signed []byte, r *Request, now time.Time) []byte {
	if a.svix {
		for line := range bytes.Lines(signed) {
			dst = append(append(dst, "svix"...), line[len("webhook"):]...)
		}
	}
	if a.outpost == "" {
		return dst
	}
	name := func(rest string) []byte { return append(append(dst, a.outpost...), rest...) }
	dst = append(append(name("event-id: "), r.EventID...), "\r\n"...)
	dst = append(now.UTC().AppendFormat(name("timestamp: "), time.RFC3339), "\r\n"...)
	if r.EventType != "" {
		dst = append(append(name("topic: "), r.EventType...), "\r\n"...)
	}
	return dst
}
