// Package clickhouse is how the control plane talks to ClickHouse: over its HTTP interface, which every
// server, proxy and hosted service offers. Rows are encoded and decoded by ch-go, ClickHouse's own Go library.
package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"hooklane/internal/fair"
)

// ErrUnavailable marks the errors that are the server's or the network's, and not a statement's.
var ErrUnavailable = errors.New("ClickHouse is not available")

const (
	connectTimeout = 3 * time.Second
	readTimeout    = 15 * time.Second
	writeTimeout   = time.Minute
	// idleTimeout is under the 10 s after which older servers close an idle connection.
	idleTimeout = 8 * time.Second

	maxReads        = 8 // at once; parties take turns at them
	maxMessageBytes = 1 << 10
)

// Client is safe for concurrent use. It keeps to one replica while that works, so that
// it reads what it has written. After a fault it goes on with the next.
type Client struct {
	URL
	http    *http.Client
	current atomic.Int64 // an index in Hosts
	reads   *fair.Pool
}

// Open reads the URL's files, but does not connect yet.
func Open(text string) (*Client, error) {
	u, err := ParseURL(text)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: connectTimeout,
		IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: 2 * maxReads, DisableCompression: true,
		WriteBufferSize: chunkBytes,
	}
	if transport.TLSClientConfig, err = u.tls.Config(); err != nil {
		return nil, err
	}
	transport.TLSClientConfig.ServerName = u.tls.ServerName
	// A redirect could take the password and the rows to another server.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{URL: u, http: &http.Client{Transport: transport, CheckRedirect: stay}, reads: fair.NewPool(maxReads)}, nil
}

// Close releases the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Waiting returns how many parties wait for their turn to read.
func (c *Client) Waiting() int { return c.reads.Waiting() }

// Table returns the full name of a table in the URL's database.
func (c *Client) Table(name string) string { return "`" + c.Database + "`." + name }

// Text returns a string as an SQL literal. In hexadecimal, no byte of it can end the literal.
func Text(s string) string { return "x'" + hex.EncodeToString([]byte(s)) + "'" }

// Exec runs a statement that returns no rows.
func (c *Client) Exec(ctx context.Context, statement string) error {
	return c.do(ctx, writeTimeout, nil, pieces{[]byte(statement)}, nil)
}

// Query calls readRow at each row of a result, until readRow reports that it wants no more.
func (c *Client) Query(ctx context.Context, statement string, readRow func(*proto.Reader) (more bool, _ error)) error {
	party := fair.PartyOf(ctx)
	if c.reads.Take(ctx, party, 1) != nil {
		return ctx.Err()
	}
	defer c.reads.Release(party, 1)
	settings := url.Values{
		"default_format": {"RowBinary"}, "max_query_size": {"4000000"},
		"max_execution_time": {strconv.Itoa(int(readTimeout.Seconds()))},
	}
	return c.do(ctx, readTimeout+connectTimeout, settings, pieces{[]byte(statement)}, func(body io.Reader) error {
		return readRows(body, readRow)
	})
}

// Insert returns nil once a block is durable, which for a replicated table means on most replicas.
func (c *Client) Insert(ctx context.Context, table string, b *Block, replicated bool) error {
	settings := url.Values{
		"query":        {"INSERT INTO " + c.Table(table) + " (" + strings.Join(b.names(), ", ") + ") FORMAT Native"},
		"async_insert": {"0"}, // the block is a large batch already
		// Looking for repeats within the block would take a quarter of the server's work, and find next to none.
		"optimize_on_insert": {"0"},
		// Rows that are copied from another store may be of any days.
		"max_partitions_per_insert_block": {"0"},
	}
	if replicated {
		settings.Set("insert_quorum", "auto")
	}
	encoded, err := b.encode()
	if err != nil {
		return err
	}
	return c.do(ctx, writeTimeout, settings, encoded, nil)
}

// do tries each replica once. Any statement of Hooklane's may be repeated.
func (c *Client) do(
	ctx context.Context, timeout time.Duration, settings url.Values, body pieces, read func(io.Reader) error,
) (err error) {
	// Without this, an error that comes after the first rows would follow a status of 200.
	parameters := url.Values{"wait_end_of_query": {"1"}}
	maps.Copy(parameters, settings)
	for range c.Hosts {
		current := c.current.Load()
		var answered bool
		answered, err = c.post(ctx, timeout, c.Hosts[current], parameters, body, read)
		// A replica that hangs is known only by its callers' deadlines.
		if !answered && !errors.Is(ctx.Err(), context.Canceled) {
			c.current.CompareAndSwap(current, (current+1)%int64(len(c.Hosts)))
		}
		if answered || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return err
}

// post reports whether the replica has answered for all of them, so that asking another would not help.
func (c *Client) post(
	ctx context.Context, timeout time.Duration, host string, parameters url.Values, body pieces, read func(io.Reader) error,
) (answered bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	address := url.URL{Scheme: "http", Host: host, Path: "/", RawQuery: parameters.Encode()}
	if c.tls.On {
		address.Scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), nil)
	if err != nil {
		return true, err
	}
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(new(net.Buffers(slices.Clone(body)))), nil }
	request.Body, _ = request.GetBody()
	for _, piece := range body {
		request.ContentLength += int64(len(piece))
	}
	// With this key, which is not sent, a request is repeated if the server had closed its idle connection.
	request.Header["Idempotency-Key"] = nil
	request.SetBasicAuth(c.user, c.password)
	response, err := c.http.Do(request)
	if err != nil {
		return false, unavailable(host, errors.Unwrap(err)) // the wrapper only quotes the URL
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return refusal(host, response)
	}
	if read != nil {
		if err := read(response.Body); err != nil {
			return true, unavailable(host, err)
		}
	}
	return true, nil
}

func unavailable(host string, cause error) error {
	return fmt.Errorf("%w: %s: %w", ErrUnavailable, host, cause)
}

// refusal takes every error for one that may pass, such as too many parts or a wrong password, except a wrong statement.
func refusal(host string, response *http.Response) (answered bool, _ error) {
	message, _ := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes)) // the status says enough without it
	cause := fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(message))
	code, _ := strconv.Atoi(response.Header.Get("X-ClickHouse-Exception-Code")) // a proxy sends none
	switch proto.Error(code) {
	case proto.ErrTooManyParts, proto.ErrTimeoutExceeded: // the others have the same parts, and would take as long
		return true, unavailable(host, cause)
	}
	if code != 0 && response.StatusCode == http.StatusBadRequest {
		return true, fmt.Errorf("ClickHouse at %s: %w", host, cause)
	}
	return false, unavailable(host, cause) // its disk may be full, or it may have lost Keeper
}
