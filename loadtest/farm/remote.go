package farm

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"io"
	"log/slog"
	"net"
	"time"
)

const tokenTimeout = 5 * time.Second

// Host plays a farm for each run that connects with the token, one at a time, until ctx ends.
func Host(ctx context.Context, control net.Listener, token string, site Site, log *slog.Logger) error {
	defer context.AfterFunc(ctx, func() { control.Close() })()
	for {
		conn, err := control.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		log.Info("a run has connected", "from", conn.RemoteAddr().String())
		log.Info("the run has ended", "error", host(ctx, conn, token, site))
	}
}

func host(ctx context.Context, conn net.Conn, token string, site Site) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var given [sha256.Size]byte
	late := time.AfterFunc(tokenTimeout, func() { conn.Close() })
	_, err := io.ReadFull(conn, given[:])
	if want := sha256.Sum256([]byte(token)); !late.Stop() || err != nil || subtle.ConstantTimeCompare(given[:], want[:]) != 1 {
		return errors.New("it lacks the token")
	}
	return Serve(conn, conn, site)
}

// Dial connects to a Host. To end the run there, close the connection.
func Dial(ctx context.Context, address, token string, observe func(Request)) (*Client, io.Closer, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, nil, err
	}
	defer time.AfterFunc(2*tokenTimeout, func() { conn.Close() }).Stop()
	proof := sha256.Sum256([]byte(token))
	_, _ = conn.Write(proof[:]) // if it fails, so does the read of the greeting
	c, err := Connect(conn, conn, observe)
	if err != nil {
		conn.Close()
		return nil, nil, errors.New("it refused the token, is busy with another run, or cannot listen; see its log")
	}
	return c, conn, c.MatchClocks()
}
