// Package conventional is the sender that a team would write in a day: a Kafka
// consumer, encoding/json, and a pool of net/http workers. It is a baseline for
// CPU, and does less than a node: one topic and not two, no retries, no record of
// outcomes, no guard, and nothing between a slow receiver and the others.
package conventional

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const workers = 256

// Config says what to read, and where to send it. Every host is taken to be on 127.0.0.1.
type Config struct {
	Brokers   []string
	Topic     string
	From      map[int32]int64
	RootsPEM  []byte
	Endpoints map[string]Endpoint // by tenant
}

// Endpoint is where a tenant's events go.
type Endpoint struct {
	URL string
	Key []byte // signs the requests
}

type event struct {
	Tenant    string          `json:"tenant,omitempty"`
	ID        string          `json:"id"`
	Type      string          `json:"type"`
	CreatedAt time.Time       `json:"created_at"`
	Data      json.RawMessage `json:"data"`
}

// Run sends until ctx ends or a delivery fails.
func Run(ctx context.Context, c Config) error {
	from := map[int32]kgo.Offset{}
	for partition, offset := range c.From {
		from[partition] = kgo.NewOffset().At(offset)
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(c.Brokers...),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.Topic: from}))
	if err != nil {
		return err
	}
	defer consumer.Close()
	s := newSender(c)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	records := make(chan *kgo.Record, workers)
	var pool sync.WaitGroup
	for range workers {
		pool.Go(func() {
			for record := range records {
				if err := s.send(ctx, record); err != nil {
					stop(err)
				}
			}
		})
	}
	for ctx.Err() == nil {
		consumer.PollFetches(ctx).EachRecord(func(record *kgo.Record) { records <- record })
	}
	close(records)
	pool.Wait()
	return context.Cause(ctx)
}

type sender struct {
	client    *http.Client
	endpoints map[string]Endpoint
}

func newSender(c Config) *sender {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.RootsPEM)
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: workers,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
		},
	}
	return &sender{client: &http.Client{Timeout: 15 * time.Second, Transport: transport}, endpoints: c.Endpoints}
}

func (s *sender) send(ctx context.Context, record *kgo.Record) error {
	e := event{CreatedAt: record.Timestamp}
	if err := json.Unmarshal(record.Value, &e); err != nil {
		return err
	}
	to := s.endpoints[e.Tenant]
	e.Tenant = ""
	var text bytes.Buffer
	out := json.NewEncoder(&text)
	out.SetEscapeHTML(false) // or the receivers would find the bytes changed
	if err := out.Encode(e); err != nil {
		return err
	}
	body, now := bytes.TrimSpace(text.Bytes()), strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, to.Key)
	mac.Write([]byte(e.ID + "." + now + "."))
	mac.Write(body)

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("webhook-id", e.ID)
	request.Header.Set("webhook-timestamp", now)
	request.Header.Set("webhook-signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.Join(err, fmt.Errorf("the receiver answered %s", response.Status))
	}
	return err
}
