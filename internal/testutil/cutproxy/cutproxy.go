// Package cutproxy stands between a test's client and its server, so that the
// test can take the server away without stopping it.
package cutproxy

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// Proxy forwards TCP connections from a loopback port.
type Proxy struct {
	listener net.Listener

	mu      sync.Mutex
	link    context.Context // connections end with it
	cut     context.CancelFunc
	clients map[net.Conn]bool
}

// Start forwards to target until the test ends. If answer is not nil, it copies
// what the server sends, in place of io.Copy.
func Start(t testing.TB, target string, answer func(client io.Writer, server io.Reader) (int64, error)) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if answer == nil {
		answer = io.Copy
	}
	p := &Proxy{listener: listener, clients: map[net.Conn]bool{}}
	p.link, p.cut = context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.forward(client, target, answer) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
		running.Wait()
	})
	return p
}

// Addr returns the HOST:PORT that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every connection, and each new one until Mend.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	for client := range p.clients { // now, or a request could still pass after Cut has returned
		client.Close()
	}
	clear(p.clients)
}

// Mend lets new connections through again.
func (p *Proxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.link.Err() != nil {
		p.link, p.cut = context.WithCancel(context.Background())
	}
}

func (p *Proxy) forward(client net.Conn, target string, answer func(io.Writer, io.Reader) (int64, error)) {
	defer client.Close()
	p.mu.Lock()
	link, hangUp := context.WithCancel(p.link)
	p.clients[client] = true
	p.mu.Unlock()
	defer hangUp()
	server, err := new(net.Dialer).DialContext(link, "tcp", target)
	if err != nil {
		return
	}
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(server, client); hangUp() })
	copying.Go(func() { _, _ = answer(client, server); hangUp() })
	<-link.Done()
	client.Close()
	server.Close()
	copying.Wait()
}
