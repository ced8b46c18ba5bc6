package egress

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

func withBody(status, headers, body string) string {
	return fmt.Sprintf("HTTP/1.1 %s\r\n%sContent-Length: %d\r\n\r\n%s", status, headers, len(body), body)
}

func gzipped(s string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, s)
	w.Close()
	return b.String()
}

func TestResponses(t *testing.T) {
	const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3;a=b\r\nhel\r\n2\r\nlo\r\n0\r\nSum: 1\r\n\r\n"
	header := func(size int) string { return "Pad: " + strings.Repeat("x", size) + "\r\n" }
	kilobyte := strings.Repeat("a", conns.MaxTextBytes)
	one := func(s string) []string { return []string{s} }
	cases := map[string]struct {
		parts   []string
		status  int
		snippet string
		reused  bool
	}{
		"no reason phrase":     {one("HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n"), 200, "", true},
		"no content":           {one("HTTP/1.1 204 No Content\r\n\r\n"), 204, "", true},
		"bare line feeds":      {one("HTTP/1.1 202\nContent-Length: 1\n\nx"), 202, "x", true},
		"chunks":               {one(chunked), 200, "hello", true},
		"chunks, byte by byte": {strings.Split(chunked, ""), 200, "hello", true},
		"12 KB of headers":     {one(withBody("200 OK", header(12<<10), "ok")), 200, "ok", true},
		"a body at the limit":  {one(withBody("200 OK", "", strings.Repeat("a", maxBodyBytes))), 200, kilobyte, true},
		"NUL and Latin-1":      {one(withBody("500 Oops", "", "a\x00b\xe9c")), 500, "a\ufffdb\ufffdc", true},
		"only NUL":             {one(withBody("200 OK", "", strings.Repeat("\x00", 1000))), 200, strings.Repeat("\ufffd", 341), true},
		"a cut character":      {one(withBody("200 OK", "", kilobyte[2:]+"€")), 200, kilobyte[2:], true},
		"gzip":                 {one(withBody("200 OK", "Content-Encoding: gzip\r\n", gzipped("ok"))), 200, "(a body encoded as gzip)", true},

		"Connection: close":   {one(withBody("200 OK", "Connection: close\r\n", "ok")), 200, "ok", false},
		"HTTP/1.0":            {one("HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok"), 200, "ok", false},
		"5 MB":                {one(withBody("200 OK", "", strings.Repeat("a", 5<<20))), 200, kilobyte, false},
		"100 KB of headers":   {one(withBody("200 OK", header(100<<10), "ok")), 200, "", false},
		"a malformed header":  {one("HTTP/1.1 200 OK\r\nno colon\r\n\r\n"), 200, "", false},
		"two lengths":         {one(withBody("200 OK", "Content-Length: 1\r\n", "ok")), 200, "", false},
		"a malformed chunk":   {one("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"), 200, "", false},
		"a second response":   {one(ok + withBody("500 Oops", "", "")), 200, "ok", false},
		"too large":           {one(withBody("413 Content Too Large", "", "")), 413, "", false},
		"switching protocols": {one("HTTP/1.1 101 Switching Protocols\r\n\r\n"), 101, "", false},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
				s := r.serve(secure, always(c.parts...))
				for range 2 {
					if got := r.expect(s.url, c.status).Snippet; got != c.snippet {
						t.Errorf("snippet %q, want %q", got, c.snippet)
					}
				}
				s.expectConns(t, map[bool]int32{true: 1, false: 2}[c.reused])
			})
		})
	}
}

func TestHTTP10ThatClosesLater(t *testing.T) {
	bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
		for _, length := range []string{"", "Content-Length: 2\r\n"} {
			s := r.serve(secure, func(p *peer) {
				p.asked()
				p.say("HTTP/1.0 200 OK\r\n" + length + "\r\nok")
				time.Sleep(50 * time.Millisecond)
			})
			for range 2 {
				if got := r.expect(s.url, 200); got.Snippet != "ok" {
					t.Errorf("%+v", got)
				}
			}
		}
		if n := r.resends.Get(); n != 0 {
			t.Errorf("%d requests went to a connection that was about to close", n)
		}
	})
}

func TestInterimResponses(t *testing.T) {
	parts := []string{"HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", ok}
	bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
		for _, writes := range [][]string{parts, {strings.Join(parts, "")}} {
			s := r.serve(secure, func(p *peer) {
				p.asked()
				p.say(writes...)
				always(withBody("500 Oops", "", ""))(p)
			})
			r.expect(s.url, 200)
			r.expect(s.url, 500)
			s.expectConns(t, 1)
		}
	})
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	r := newRig(t, conns.Config{})
	elsewhere := r.serve(nil, always(ok))
	for _, status := range []int{301, 302, 307, 308} {
		s := r.serve(nil, always(withBody(fmt.Sprint(status), "Location: "+elsewhere.url+"/\xe9\r\n", "")))
		if got := r.expect(s.url, status); got.Location != elsewhere.url+"/\ufffd" || !strings.Contains(got.Message, "not followed") {
			t.Errorf("%+v", got)
		}
	}
	elsewhere.expectConns(t, 0)
}

func TestRetryAfter(t *testing.T) {
	const date = "Date: Mon, 02 Nov 2026 09:15:00 GMT\r\n"
	r := newRig(t, conns.Config{})
	ask := func(status int, headers string) time.Duration {
		return r.expect(r.serve(nil, always(withBody(fmt.Sprint(status), headers, ""))).url, status).RetryAfter
	}
	for want, values := range map[time.Duration][]string{
		2 * time.Minute: {"120", " 120 ", "119.25", "Mon, 02 Nov 2026 09:17:00 GMT", "Monday, 02-Nov-26 09:17:00 GMT", "Mon Nov  2 09:17:00 2026"},
		0:               {"Mon, 02 Nov 2026 09:14:00 GMT", "-5", "soon", "0", "", "NaN", "Inf", "1.2.3"},
		24 * time.Hour:  {"450000", strings.Repeat("9", 25), strings.Repeat("9", 400), "Fri, 31 Dec 9999 23:59:59 GMT"},
	} {
		for _, value := range values {
			if got := ask(429, date+"Retry-After: "+value+"\r\n"); got != want {
				t.Errorf("%q gave %v, want %v", value, got, want)
			}
		}
	}
	inAnHour := "Retry-After: " + time.Now().Add(time.Hour).UTC().Format(http.TimeFormat) + "\r\n"
	if got := ask(503, inAnHour); got > time.Hour || got < time.Hour-testTimeout {
		t.Errorf("with no Date: %v", got)
	}
	if got := ask(500, inAnHour); got != 0 {
		t.Errorf("on a 500: %v", got)
	}
}

func TestResponsesThatAreNotHTTP(t *testing.T) {
	r := newRig(t, conns.Config{})
	for response, says := range map[string]string{
		"SSH-2.0-OpenSSH_9.2\r\n":              "not HTTP",
		"HTTP/1.1 2000 OK\r\n\r\n":             "not HTTP",
		"HTTP/1.1 099 Low\r\n\r\n":             "not HTTP",
		"HTTP/1.1 OK\r\n\r\n":                  "not HTTP",
		"\x00\x00\x00\x04\x00\x00\x00\x00\x00": "only HTTP/2",
		"\x15\x03\x03\x00\x02\x02\x0a":         "https://",
		"?":                                    "not HTTP",
	} {
		s := r.serve(nil, always(response)) // which stays open
		expectFault(t, r.try(r.withoutHTTP2(s.url)), model.FaultProtocol, says)
	}
}

// FuzzSimpleSuccess checks that what skim accepts, net/http reads the same way.
func FuzzSimpleSuccess(f *testing.F) {
	for _, seed := range []string{
		usualResponse, "HTTP/1.1 204 No Content\r\nConnection: Keep-Alive\r\n\r\n", ok + "x", ok[:len(ok)-1],
		"HTTP/1.1 200 OK\r\nA: b\r\n Content-Length: 0\r\n\r\n",
		withBody("200 OK", "Transfer-Encoding: chunked\r\n", "0\r\n\r\n"),
		withBody("200 OK", "Connection: keep-alive, close\r\n", "ok"),
		withBody("204 No Content", "", "ok"),
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"HTTP/1.1 202\r\nTransfer-Encoding: chunked\r\n\r\n0b\r\n{\"ok\":true}\r\n0\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, response []byte) {
		buf := bufio.NewReader(bytes.NewReader(response))
		status, body, skimmed := parseSimpleSuccess(response)
		if !skimmed {
			return
		}
		if peeked, err := peekStatus(buf); peeked != status {
			t.Errorf("%q: skimmed status %d, but peeked %d, %v", response, status, peeked, err)
		}
		resp, err := http.ReadResponse(buf, nil)
		if err != nil {
			return // a flaw in a header that says nothing of framing
		}
		defer resp.Body.Close()
		want, err := io.ReadAll(resp.Body)
		if _, end := buf.Peek(1); err != nil || end == nil || resp.Close || resp.StatusCode != status || !bytes.Equal(body, want) {
			t.Errorf("%q: skimmed %q; net/http has %q, %v, %+v", response, body, want, err, resp)
		}
		if s := conns.Text(string(response)); !utf8.ValidString(s) || strings.Contains(s, "\x00") || len(s) > conns.MaxTextBytes {
			t.Errorf("%q became %q", response, s)
		}
	})
}
