package kafka_test

import (
	"net"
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
		" " + address + ", ": "no Kafka broker answered at " + address + " within 5s",
	} {
		_, err := kafka.Open(t.Context(), kafka.Config{Brokers: []string{typed}})
		wantText(t, err, want)
	}
}
