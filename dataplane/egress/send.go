package egress

import (
	"sync"
	"time"
)

// recordBytes is the most that one TLS record holds.
const recordBytes = 16 << 10

var writeBuffers = sync.Pool{New: func() any { return new([2 * recordBytes]byte) }}

// send writes a small request on the caller's goroutine. It starts a goroutine for a request that
// takes long to sign and encrypt, or that might wait for a renegotiation.
func (c *conn) send(req Request, now time.Time) {
	if len(req.Body) > recordBytes || !c.reading.TryLock() {
		go c.sendInParts(req, now)
		return
	}
	c.sendStart(&req, now)
	c.reading.Unlock()
}

// sendStart writes the head with up to a record's worth of body, and returns the rest.
func (c *conn) sendStart(req *Request, now time.Time) []byte {
	buf := writeBuffers.Get().(*[2 * recordBytes]byte)
	defer writeBuffers.Put(buf)
	n := min(len(req.Body), recordBytes)
	c.write(append(req.appendHead(buf[:0], now), req.Body[:n]...), n == len(req.Body))
	return req.Body[n:]
}

// sendInParts keeps pace with the peer, so that the body is never copied whole.
func (c *conn) sendInParts(req Request, now time.Time) {
	for rest := c.sendStart(&req, now); len(rest) > 0 && c.socket.awaitFlush(); {
		n := min(len(rest), recordBytes)
		c.write(rest[:n], n == len(rest))
		rest = rest[n:]
	}
}

func (c *conn) write(p []byte, last bool) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.Write(p) // the reading side reports a broken connection
	c.wroteAll = last && err == nil
}

// sent reports whether the whole request has left. A server may answer sooner,
// and would then take the next request for the rest of this one. Call it once for each request.
func (c *conn) sent() bool {
	c.writing.Lock()
	defer c.writing.Unlock()
	wroteAll := c.wroteAll
	c.wroteAll = false
	return wroteAll && c.socket.healthy()
}
