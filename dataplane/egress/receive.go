package egress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

const (
	maxHeadBytes = 64 << 10
	maxBodyBytes = 64 << 10
	maxInterims  = 16
)

// errTimedOutIdle stands for a 408 on a kept-alive connection, which is how some
// servers say that they are closing it. It counts as a hang-up.
var errTimedOutIdle = fmt.Errorf("the server timed out an idle connection: %w", io.EOF)

// reader reads a connection's input until none is left. Otherwise a connection holds no read buffer beside netpoll's.
type reader struct {
	conn        *conn
	buf         *bufio.Reader // over the reader itself
	left        int           // bytes that may yet be read
	mayBlock    bool          // a response has begun, so wait for the rest of it
	hasStatus   bool          // its status is known, so do not wait long
	snippet     [conns.MaxTextBytes]byte
	lastSnippet string // of a simple success; the next one is often the same
}

var readers = sync.Pool{New: func() any {
	r := new(reader)
	r.buf = bufio.NewReader(r)
	return r
}}

func newReader(c *conn) *reader {
	r := readers.Get().(*reader)
	r.conn = c
	r.reset()
	return r
}

func (r *reader) reset() {
	r.buf.Reset(r)
	r.left, r.mayBlock, r.hasStatus = maxHeadBytes, false, false
}

func (r *reader) free() {
	r.conn = nil
	readers.Put(r)
}

// readAtOnce deals with the input if it is one simple success, or nothing but TLS's own messages.
// Otherwise done is false, and readOn can go on from there. It never waits for the peer.
// took is how long the attempt took, or zero if none has ended.
func (r *reader) readAtOnce() (took time.Duration, done bool) {
	c := r.conn
	arrived, err := r.buf.Peek(r.buf.Size())
	if !errors.Is(err, errWouldBlock) {
		return 0, false
	}
	if len(arrived) == 0 {
		return 0, true
	}
	status, body, simple := parseSimpleSuccess(arrived)
	if !simple || !c.expectsResponse() {
		return 0, false
	}
	if string(body) != r.lastSnippet {
		r.lastSnippet = conns.Text(string(body))
	}
	return c.finish(time.Now(), model.Result{StatusCode: status, Snippet: r.lastSnippet}, c.sent()), true
}

// readOn deals with any input, for as long as there is some: TLS's own messages, interim responses, a response,
// or the end of the connection. The reading must have been handed over. readOn hands it back, and frees r.
func (r *reader) readOn() {
	defer r.free()
	for c := r.conn; ; r.reset() {
		if err := r.run(); err != nil {
			c.fail(err)
		}
		done, ended := c.socket.handBack()
		if ended {
			c.SocketClosed()
		}
		if done {
			return
		}
	}
}

// run finishes the attempt if it finds a status. An error is the connection's end.
func (r *reader) run() error {
	c := r.conn
	for {
		if more, err := r.hasInput(); !more {
			return err
		}
		if !c.expectsResponse() {
			return errNotHTTP
		}
		r.mayBlock = true
		status, err := peekStatus(r.buf)
		if status == http.StatusRequestTimeout && c.reused && !c.responseBegan {
			return errTimedOutIdle
		}
		c.responseBegan = true
		if err != nil {
			return err
		}
		if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
			result, reusable := r.readFinal(status)
			c.finish(time.Now(), result, reusable)
			return nil
		}
		c.interims++
		if c.interims > maxInterims {
			return c.overrun()
		}
		if _, err := http.ReadResponse(r.buf, nil); err != nil { //nolint:bodyclose // an interim response has no body
			return err
		}
	}
}

// hasInput reports, without waiting, whether a decrypted byte has arrived.
func (r *reader) hasInput() (bool, error) {
	r.mayBlock = false
	_, err := r.buf.Peek(1)
	if errors.Is(err, errWouldBlock) {
		return false, nil
	}
	return err == nil, err
}

// readFinal reads the response whose status line is next. Whatever is wrong with
// the rest costs the connection, never the status.
func (r *reader) readFinal(status int) (result model.Result, reusable bool) {
	r.hasStatus = true
	result.StatusCode = status
	resp, err := http.ReadResponse(r.buf, nil) //nolint:bodyclose // Close would read an endless body to its end
	if err != nil {
		return result, false
	}
	r.left = maxBodyBytes - r.buf.Buffered()
	start, complete := r.readBody(resp)
	addDetails(&result, resp.Header, start)
	// After a 413 the server may never read the rest of the request, which the kernel has taken from us.
	lastAnswer := status == http.StatusSwitchingProtocols || status == http.StatusRequestEntityTooLarge
	if !complete || resp.Close || !resp.ProtoAtLeast(1, 1) || lastAnswer {
		return result, false
	}
	return result, r.nothingLeftOver()
}

// nothingLeftOver reports whether nothing is left over, in either direction, after a response.
func (r *reader) nothingLeftOver() bool {
	r.left = 1
	surplus, err := r.hasInput()
	return !surplus && err == nil && r.conn.sent()
}

// readBody returns the start of the body, and whether it was read to its end.
func (r *reader) readBody(resp *http.Response) (start []byte, complete bool) {
	var n int
	for n < len(r.snippet) {
		m, err := resp.Body.Read(r.snippet[n:])
		n += m
		if err != nil {
			return r.snippet[:n], errors.Is(err, io.EOF)
		}
	}
	if resp.Close || resp.ContentLength > maxBodyBytes {
		return r.snippet[:], false // the rest is read only to keep the connection
	}
	_, err := io.Copy(io.Discard, resp.Body)
	return r.snippet[:], err == nil
}

// Read feeds buf with decrypted bytes.
func (r *reader) Read(p []byte) (int, error) {
	c := r.conn
	for r.left > 0 {
		c.reading.Lock()
		n, err := c.Read(p[:min(len(p), r.left)])
		if c.Renegotiating.Load() { // a load is cheaper than a store, and it is seldom set
			c.Renegotiating.Store(false)
		}
		c.reading.Unlock()
		if n > 0 {
			r.left -= n
			return n, nil // a lasting error comes again
		}
		if errors.Is(err, conns.ErrOverrun) {
			break
		}
		if !r.mayBlock || !errors.Is(err, errWouldBlock) {
			return 0, err
		}
		if r.hasStatus {
			c.CloseBy(time.Now().Add(c.client.cfg.BodyTimeout))
		}
		c.socket.awaitInput()
	}
	return 0, c.overrun()
}

func (c *conn) overrun() error {
	if !c.overran {
		c.overran = true
		c.client.pool.Overruns.Inc()
	}
	return conns.ErrOverrun
}
