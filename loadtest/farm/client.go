package farm

import (
	"encoding/base64"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Client steers a farm. It is safe for concurrent use.
type Client struct {
	greeting

	mu       sync.Mutex // one command at a time
	commands *gob.Encoder
	setup    Setup
	state    state      // as of the last command
	applied  chan state // closed when the farm has gone
	gone     error
	ahead    atomic.Int64 // how far the farm's clock is
}

// Connect talks to Serve. It calls observe for each request, from one goroutine,
// until reports ends. To stop the farm, close commands.
func Connect(reports io.Reader, commands io.Writer, observe func(Request)) (*Client, error) {
	decoder := gob.NewDecoder(reports)
	var g greeting
	if err := decoder.Decode(&g); err != nil {
		return nil, fmt.Errorf("the receivers did not start: %w", err)
	}
	c := &Client{greeting: g, commands: gob.NewEncoder(commands), applied: make(chan state, 1)}
	go func() {
		defer close(c.applied)
		for {
			var r report
			c.gone = decoder.Decode(&r)
			if c.gone != nil {
				return
			}
			for _, request := range r.Requests {
				request.UnixNanos -= c.ahead.Load()
				observe(request)
			}
			if r.Applied != nil {
				c.applied <- *r.Applied
			}
		}
	}()
	return c, nil
}

// SetUp must come before Add.
func (c *Client) SetUp(s Setup) error {
	c.setup = s
	return c.send(command{Setup: &s})
}

// MatchClocks makes requests' times ours, for a farm on another machine. They are right to half a round trip.
func (c *Client) MatchClocks() error {
	asked := time.Now()
	err := c.Sync()
	c.ahead.Store(c.state.UnixNanos - asked.Add(time.Since(asked)/2).UnixNano())
	return err
}

// Usage returns the CPU that the farm had used at its last command, and how many cores it has.
func (c *Client) Usage() (cpu time.Duration, cores int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.CPU, c.state.Cores
}

// URL returns the URL of an endpoint.
func (c *Client) URL(endpoint int) string {
	host := c.Domain
	if !isAddress(host) {
		host = fmt.Sprintf("e%d.%s", c.setup.hostOf(endpoint), host)
	}
	return "https://" + net.JoinHostPort(host, strconv.Itoa(int(c.Addr.Port()))) + pathPrefix + strconv.Itoa(endpoint)
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// Add adds an endpoint for each whsec_ secret. Endpoints are numbered from zero
// in the order that they are added.
func (c *Client) Add(secrets ...string) error {
	keys := make([][]byte, len(secrets))
	for i, secret := range secrets {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) == 0 {
			return fmt.Errorf("secret %d is not whsec_ and base64", i)
		}
		keys[i] = key
	}
	return c.send(command{Keys: keys})
}

// Behave changes how the endpoints in [from, to) answer.
func (c *Client) Behave(from, to int, b Behaviour) error {
	return c.send(command{From: from, To: to, Behaviour: b})
}

// Sync returns once every request that has been answered has been observed.
func (c *Client) Sync() error { return c.send(command{}) }

func (c *Client) send(o command) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.commands.Encode(o); err != nil {
		return fmt.Errorf("the receivers have gone: %w", err)
	}
	var ok bool
	if c.state, ok = <-c.applied; !ok {
		return fmt.Errorf("the receivers have gone: %w", c.gone)
	}
	return nil
}
