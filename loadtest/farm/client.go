package farm

import (
	"encoding/base64"
	"encoding/gob"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"sync"
)

// Client steers a farm. It is safe for concurrent use.
type Client struct {
	Addr    netip.AddrPort
	RootPEM []byte // the authority behind the farm's certificate

	mu     sync.Mutex // one order at a time
	orders *gob.Encoder
	obeyed chan struct{} // closed when the farm has gone
	gone   error
}

// Connect talks to Serve. It calls observe for each request, from one goroutine,
// until reports ends. To stop the farm, close orders.
func Connect(reports io.Reader, orders io.Writer, observe func(Request)) (*Client, error) {
	decoder := gob.NewDecoder(reports)
	var g greeting
	if err := decoder.Decode(&g); err != nil {
		return nil, fmt.Errorf("the receivers did not start: %w", err)
	}
	c := &Client{Addr: g.Addr, RootPEM: g.RootPEM, orders: gob.NewEncoder(orders), obeyed: make(chan struct{}, 1)}
	go func() {
		defer close(c.obeyed)
		for {
			var r report
			if c.gone = decoder.Decode(&r); c.gone != nil {
				return
			}
			for _, request := range r.Requests {
				observe(request)
			}
			if r.Obeyed {
				c.obeyed <- struct{}{}
			}
		}
	}()
	return c, nil
}

// URL returns the URL of an endpoint.
func (c *Client) URL(endpoint int) string {
	return fmt.Sprintf("https://e%d.%s:%d%s%[1]d", endpoint, Domain, c.Addr.Port(), pathPrefix)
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
	return c.give(order{Keys: keys})
}

// Behave changes how the endpoints in [from, to) answer.
func (c *Client) Behave(from, to int, b Behaviour) error {
	return c.give(order{From: from, To: to, Behaviour: b})
}

// Sync returns once every request that has been answered has been observed.
func (c *Client) Sync() error { return c.give(order{}) }

func (c *Client) give(o order) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.orders.Encode(o); err != nil {
		return fmt.Errorf("the receivers have gone: %w", err)
	}
	if _, ok := <-c.obeyed; !ok {
		return fmt.Errorf("the receivers have gone: %w", c.gone)
	}
	return nil
}
