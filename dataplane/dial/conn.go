package dial

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
)

// Conn reaches an approved address.
type Conn struct {
	net.Conn // TCP itself, or what a proxy needs on top of it

	TCP      *net.TCPConn
	To       netip.AddrPort
	EgressIP netip.Addr // what the destination sees; zero if a proxy does not say
	Via      Via
	// SpokeFirst says that the destination's first bytes came with a proxy's answer.
	// Read returns them, but they are no longer on the socket for a poller to see.
	SpokeFirst bool

	beneath *transport // nil if Conn is TCP itself
	demote  func()
}

type transport struct{ net.Conn }

// prefixedConn reads a greeting before the rest of its stream.
type prefixedConn struct {
	net.Conn
	all io.Reader
}

func (g prefixedConn) Read(p []byte) (int, error) { return g.all.Read(p) }

// unread gives back what was read past a proxy's answer.
func (c *Conn) unread(greeting []byte) {
	if len(greeting) == 0 {
		return
	}
	if c.beneath == nil {
		c.beneath = &transport{c.Conn}
		c.Conn = c.beneath
	}
	c.Conn, c.SpokeFirst = prefixedConn{c.Conn, io.MultiReader(bytes.NewReader(greeting), c.Conn)}, true
}

// Over returns the stream to the destination, with another way to read and write the socket in place of TCP.
func (c *Conn) Over(socket net.Conn) net.Conn {
	if c.beneath == nil {
		return socket
	}
	c.beneath.Conn = socket
	return c.Conn
}

// Demote says that the address accepts connections but does not work, so the name's next dial starts at another.
func (c *Conn) Demote() {
	if c.demote != nil {
		c.demote()
	}
}

// Via is the proxy that a connection goes through. The zero value is none.
type Via struct{ proxy *proxy }

// IsProxy reports whether there is one.
func (v Via) IsProxy() bool { return v.proxy != nil }

// Failed asks the proxy whether it still works. A tunnel that breaks or falls
// silent looks the same whichever of the two is at fault, and this tells.
func (v Via) Failed(ctx context.Context) bool { return v.proxy != nil && !v.proxy.works(ctx) }
