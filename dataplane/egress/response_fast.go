package egress

import (
	"bytes"
	"strconv"

	"golang.org/x/net/http/httpguts"
)

// parseSimpleSuccess returns the body if response is exactly one plain success: HTTP/1.1, a
// 2xx, kept alive, with a short body of a stated length. Nearly all are, and
// net/http would allocate a map of their headers for nothing. skim declines
// anything else, for net/http to parse. peekStatus must have passed.
func parseSimpleSuccess(response []byte) (body []byte, ok bool) {
	if !bytes.HasPrefix(response, []byte("HTTP/1.1 2")) {
		return nil, false
	}
	noContent := bytes.HasPrefix(response, []byte("HTTP/1.1 204"))
	length := -1
	_, rest, _ := bytes.Cut(response, []byte("\n"))
	for {
		line, after, found := bytes.Cut(rest, []byte("\n"))
		line, crlf := bytes.CutSuffix(line, []byte("\r"))
		if rest = after; !found || !crlf {
			return nil, false
		}
		if len(line) == 0 {
			break
		}
		name, value, found := bytes.Cut(line, []byte(":"))
		value = bytes.Trim(value, " ")
		switch {
		case !found, len(name) == 0, !httpguts.IsTokenRune(rune(name[0])), // a folded line too
			equalFold(name, "transfer-encoding"), equalFold(name, "content-encoding"),
			equalFold(name, "connection") && !equalFold(value, "keep-alive"):
			return nil, false
		case equalFold(name, "content-length"):
			n, err := strconv.ParseUint(string(value), 10, 16)
			if err != nil || length >= 0 {
				return nil, false
			}
			length = int(n)
		}
	}
	if noContent {
		return nil, len(rest) == 0
	}
	return rest, len(rest) == length && length < maxTextBytes
}

func equalFold(b []byte, name string) bool {
	return len(b) == len(name) && bytes.EqualFold(b, []byte(name))
}
