package egress

import (
	"bytes"
	"net/http"
	"strconv"

	"golang.org/x/net/http/httpguts"

	"hooklane/dataplane/conns"
)

// parseSimpleSuccess returns the status and the body if response is exactly one plain success: HTTP/1.1, a 2xx, kept
// alive, with a short body of a stated length or in one chunk. Nearly all responses are, and net/http would allocate
// a map of their headers for nothing. Anything else is left for net/http to parse.
func parseSimpleSuccess(response []byte) (status int, body []byte, ok bool) {
	line, rest, _ := cutLine(response)
	code, found := bytes.CutPrefix(line, []byte("HTTP/1.1 2"))
	if !found || len(code) < 2 || !isDigit(code[0]) || !isDigit(code[1]) || len(code) > 2 && code[2] != ' ' {
		return 0, nil, false
	}
	status = http.StatusOK + 10*int(code[0]-'0') + int(code[1]-'0')
	length, body, ok := skimHeaders(rest)
	switch {
	case !ok:
	case status == http.StatusNoContent:
		ok = len(body) == 0
	case length == chunked:
		body, ok = onlyChunk(body)
	default:
		ok = len(body) == length
	}
	return status, body, ok && len(body) < conns.MaxTextBytes
}

// These stand for the length of a body that has no Content-Length.
const (
	unstated = -1
	chunked  = -2
)

// skimHeaders returns the length of the body and what follows the headers, unless a header asks for more than that.
func skimHeaders(headers []byte) (length int, rest []byte, ok bool) {
	length = unstated
	for rest = headers; ; {
		var line []byte
		line, rest, ok = cutLine(rest)
		if len(line) == 0 {
			return length, rest, ok
		}
		name, value, found := bytes.Cut(line, []byte(":"))
		switch {
		case !found, len(name) == 0, !httpguts.IsTokenRune(rune(name[0])), // a folded line too
			equalFold(name, "content-encoding"),
			equalFold(name, "connection") && !equalFold(bytes.Trim(value, " "), "keep-alive"):
			return 0, nil, false
		case equalFold(name, "transfer-encoding"):
			if length != unstated || !equalFold(bytes.Trim(value, " "), "chunked") {
				return 0, nil, false
			}
			length = chunked
		case equalFold(name, "content-length"):
			n, err := strconv.ParseUint(string(bytes.Trim(value, " ")), 10, 16)
			if err != nil || length != unstated {
				return 0, nil, false
			}
			length = int(n)
		}
	}
}

// onlyChunk returns the data of a whole chunked body that has one chunk or none, and no trailer.
func onlyChunk(body []byte) (data []byte, ok bool) {
	const end = "0\r\n\r\n"
	if string(body) == end {
		return nil, true
	}
	line, rest, _ := cutLine(body)
	size, err := strconv.ParseUint(string(line), 16, 16)
	data, ok = bytes.CutSuffix(rest, []byte("\r\n"+end))
	return data, ok && err == nil && size > 0 && int(size) == len(data)
}

// cutLine returns no line unless text has a whole one that ends in CRLF.
func cutLine(text []byte) (line, rest []byte, ok bool) {
	end := bytes.IndexByte(text, '\n')
	if end < 1 || text[end-1] != '\r' {
		return nil, nil, false
	}
	return text[:end-1], text[end+1:], true
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func equalFold(b []byte, name string) bool {
	return len(b) == len(name) && bytes.EqualFold(b, []byte(name))
}
