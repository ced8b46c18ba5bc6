package tunnels

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	requestBytes, answerBytes = 2 << 10, 100
	atOnce                    = 32
	timeout                   = 5 * time.Minute
)

func startDestination() (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answer(conn)
		}
	}()
	return listener, nil
}

func answer(conn net.Conn) {
	defer conn.Close()
	for buf := make([]byte, requestBytes); ; {
		if _, err := io.ReadFull(conn, buf); err != nil {
			return
		}
		_, _ = conn.Write(buf[:answerBytes]) // the next read fails too
	}
}

// clients drive one proxy. They name the destination by its address, as nodes do.
type clients struct {
	proxy, destination string

	mu   sync.Mutex
	held []net.Conn
}

// open returns a tunnel that has carried one request.
func (c *clients) open() (_ net.Conn, err error) {
	conn, err := net.Dial("tcp", c.proxy)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			conn.Close()
		}
	}()
	_ = conn.SetDeadline(time.Now().Add(timeout)) // like the write, it fails only if the read will
	_, _ = fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", c.destination)
	response, err := http.ReadResponse(bufio.NewReaderSize(conn, 256), nil) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %s %q", response.Status, response.Header.Get("X-Smokescreen-Error"))
	}
	return conn, request(conn, make([]byte, requestBytes))
}

func request(conn net.Conn, buf []byte) error {
	if _, err := conn.Write(buf); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, buf[:answerBytes])
	return err
}

// share divides a count among the clients.
func share(ctx context.Context, count int, client func(ctx context.Context, count int) error) error {
	all, ctx := errgroup.WithContext(ctx)
	for i := range atOnce {
		all.Go(func() error { return client(ctx, (count+i)/atOnce) })
	}
	return all.Wait()
}

func repeat(ctx context.Context, count int, do func() error) error {
	for range count {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := do(); err != nil {
			return err
		}
	}
	return nil
}

func (c *clients) openEach(ctx context.Context, count int, then func(net.Conn) error) error {
	return share(ctx, count, func(ctx context.Context, count int) error {
		return repeat(ctx, count, func() error {
			conn, err := c.open()
			if err != nil {
				return err
			}
			return then(conn)
		})
	})
}

func (c *clients) churn(ctx context.Context, count int) error {
	return c.openEach(ctx, count, net.Conn.Close)
}

func (c *clients) converse(ctx context.Context, count int) error {
	return share(ctx, count, func(ctx context.Context, count int) error {
		conn, err := c.open()
		if err != nil {
			return err
		}
		defer conn.Close()
		buf := make([]byte, requestBytes)
		return repeat(ctx, count, func() error { return request(conn, buf) })
	})
}

func (c *clients) hold(ctx context.Context, count int) error {
	return c.openEach(ctx, count, func(conn net.Conn) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.held = append(c.held, conn)
		return nil
	})
}

func (c *clients) release() {
	for _, conn := range c.held {
		conn.Close()
	}
}
