package redpandatest

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// listener is one broker's. A fake broker can answer in its own way or in the
// test's, but has no hook to change its own answer. So that is done on the wire.
type listener struct {
	net.Listener
	cluster    *Cluster
	noTopicIDs atomic.Bool
	open       sync.Map // with a *conn for each key
}

func (l *listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: inner, listener: l}
	l.open.Store(c, nil)
	return c, nil
}

func (l *listener) hangUp() {
	for c := range l.open.Range {
		c.(*conn).Close()
	}
}

// conn sees frames of these layouts, whose numbers are big-endian:
//
//	request   size:4 key:2 version:2 id:4 ...
//	response  size:4 id:4 [tags:1, in flexible versions of all but ApiVersions] body
type conn struct {
	net.Conn
	listener *listener
	unread   bytes.Buffer
	expected sync.Map // the empty kmsg.Response for each request's id, if it is to be edited
}

func (c *conn) Close() error {
	c.listener.open.Delete(c)
	return c.Conn.Close()
}

func (c *conn) Read(p []byte) (int, error) {
	if c.unread.Len() > 0 {
		return c.unread.Read(p)
	}
	if _, err := io.CopyN(&c.unread, c.Conn, 4); err != nil {
		return 0, err
	}
	if _, err := io.CopyN(&c.unread, c.Conn, int64(binary.BigEndian.Uint32(c.unread.Bytes()))); err != nil {
		return 0, err
	}
	frame := c.unread.Bytes()
	switch key := kmsg.Key(binary.BigEndian.Uint16(frame[4:])); key {
	case kmsg.ApiVersions, kmsg.Metadata, kmsg.DescribeConfigs:
		response := key.Response()
		response.SetVersion(int16(binary.BigEndian.Uint16(frame[6:])))
		c.expected.Store(string(frame[8:12]), response)
	}
	return c.unread.Read(p)
}

// Write takes a whole frame, which is how the fake brokers write.
func (c *conn) Write(frame []byte) (int, error) {
	expected, ok := c.expected.LoadAndDelete(string(frame[4:8]))
	if !ok {
		return c.Conn.Write(frame)
	}
	response, headerBytes := expected.(kmsg.Response), 8
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		headerBytes++
	}
	if response.ReadFrom(frame[headerBytes:]) != nil { // a refusal of the version, which comes in version 0
		return c.Conn.Write(frame)
	}
	c.listener.cluster.edit(response, c.listener.noTopicIDs.Load())
	edited := response.AppendTo(bytes.Clone(frame[:headerBytes]))
	binary.BigEndian.PutUint32(edited, uint32(len(edited)-4))
	_, err := c.Conn.Write(edited)
	return len(frame), err
}
