package dial

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
)

// Conn is a connection to an approved address.
type Conn struct {
	net.Conn // the stream to the destination: the socket, or a proxy's TLS on top of the socket

	TCP      *net.TCPConn
	To       netip.AddrPort
	EgressIP netip.Addr // what the destination sees; zero if a proxy does not say
	// SpokeFirst says that the destination's first bytes came with a proxy's response.
	// Read returns them, but they are no longer on the socket for a poller to see.
	SpokeFirst bool

	// Demote makes the name's next dial start at another address. Call it if this
	// address accepts connections but does not work.
	Demote func()

	proxy  *proxy             // nil for a direct connection
	socket struct{ net.Conn } // the bottom of the stream, which SetSocket replaces
}

func newConn(tcp *net.TCPConn) *Conn {
	c := &Conn{TCP: tcp, Demote: func() {}}
	c.Conn, c.socket.Conn = &c.socket, tcp
	return c
}

// SetSocket makes the stream read and write the TCP socket through another net.Conn. No I/O may be under way.
func (c *Conn) SetSocket(socket net.Conn) { c.socket.Conn = socket }

// prefixedConn reads some bytes that had already arrived before the rest of its stream.
type prefixedConn struct {
	net.Conn
	all io.Reader
}

func (c prefixedConn) Read(p []byte) (int, error) { return c.all.Read(p) }

// unread gives back what was read past a proxy's response.
func (c *Conn) unread(early []byte) {
	if len(early) > 0 {
		c.Conn = prefixedConn{c.Conn, io.MultiReader(bytes.NewReader(early), c.Conn)}
		c.SpokeFirst = true
	}
}

// HasProxy reports whether the connection goes through a proxy.
func (c *Conn) HasProxy() bool { return c.proxy != nil }

// ProxyFailed asks the proxy, if there is one, whether it still works. A tunnel that breaks or falls
// silent looks the same whichever of the two is at fault, and this tells.
func (c *Conn) ProxyFailed(ctx context.Context) bool { return c.proxy != nil && !c.proxy.works(ctx) }
