package egress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

const (
	maxHeadBytes = 64 << 10
	maxBodyBytes = 64 << 10
	maxInterims  = 16
)

// errTimedOutIdle stands for a 408 on a kept-alive connection, which is how some
// servers say that they are closing it. It counts as a hang-up.
var errTimedOutIdle = fmt.Errorf("the server timed out an idle connection: %w", io.EOF)

// reader reads responses for the length of one callback. Between callbacks a
// connection holds no read buffer beside netpoll's.
type reader struct {
	conn      *conn
	buf       *bufio.Reader // over the reader itself
	left      int           // bytes that may yet be read
	mayBlock  bool          // a response has begun, so wait for the rest of it
	hasStatus bool          // its status is known, so do not wait long
	snippet   [conns.MaxTextBytes]byte
}

var readers = sync.Pool{New: func() any {
	r := new(reader)
	r.buf = bufio.NewReader(r)
	return r
}}

// receive deals with what has arrived: nothing but TLS's own messages, interim
// responses, a response, or the end of the connection.
func (c *conn) receive() {
	r := readers.Get().(*reader)
	r.conn = c
	r.buf.Reset(r)
	if err := r.run(); err != nil {
		c.fail(err)
	}
	r.conn = nil
	readers.Put(r)
}

// run finishes the attempt if it finds a status. An error is the connection's end.
func (r *reader) run() error {
	c := r.conn
	r.left, r.hasStatus = maxHeadBytes, false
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
			c.finish(r.readFinal(status))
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
	arrived, _ := r.buf.Peek(r.buf.Buffered())
	if body, ok := parseSimpleSuccess(arrived); ok {
		result.Snippet = conns.Text(string(body))
		r.buf.Reset(r)
		return result, r.nothingLeftOver()
	}
	resp, err := http.ReadResponse(r.buf, nil) //nolint:bodyclose // Close would read an endless body to its end
	if err != nil {
		return result, false
	}
	r.left = maxBodyBytes - r.buf.Buffered()
	start, complete := r.readBody(resp)
	addDetails(&result, resp.Header, start)
	if !complete || resp.Close || !resp.ProtoAtLeast(1, 1) || status == http.StatusSwitchingProtocols {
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
	c.overran = true
	c.client.pool.Overruns.Inc()
	return conns.ErrOverrun
}
