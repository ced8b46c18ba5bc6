package kafka_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"

	"hooklane/internal/stream/kafka"
)

func TestOpenSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	address := silent.Addr().String()

	for typed, want := range map[string]string{
		" ":                  "no broker is named",
		"kafka://" + address: "host:port, with no scheme",
		"127.0.0.1:port":     "not host:port",
		" " + address + ", ": "no Kafka broker answered at " + address + " within 5s",
	} {
		_, err := kafka.Open(t.Context(), kafka.Config{Brokers: []string{typed}})
		wantText(t, err, want)
	}
}

// A proxy with no broker behind it hangs up, as a broker does on a fault of TLS or SASL.
func TestOpenWaitsForAProxyThatHangsUp(t *testing.T) {
	t.Parallel()
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var running sync.WaitGroup
	defer running.Wait()
	defer proxy.Close()
	running.Go(func() {
		for conn, err := proxy.Accept(); err == nil; conn, err = proxy.Accept() {
			conn.Close()
		}
	})

	for _, c := range []kafka.Config{{}, {TLS: &tls.Config{}}, {SASL: kafka.SASL{Mechanism: "plain", User: "u", Password: "p"}}} {
		log, opened := &recordedLog{}, make(chan error, 1)
		c.Brokers, c.Wait, c.Logger = []string{proxy.Addr().String()}, true, log.logger()
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, err := kafka.Open(ctx, c); opened <- err }()
		eventually(t, "Open waits", func() bool { return len(opened) > 0 || strings.Contains(log.String(), "waiting for a broker") })
		cancel()
		if err := <-opened; !errors.Is(err, context.Canceled) {
			t.Errorf("Open gave up: %v", err)
		}
	}
}
