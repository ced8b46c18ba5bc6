package queues

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

// queueAttempt is one attempt to put a delivery on a queue.
type queueAttempt struct {
	model.Delivery
	number int
	sender *Sender
	to     *Target
	clock  conns.Clock
	ctx    context.Context // ends at an abort or a shutdown, but has no deadline, since the clock's can move
}

// ended reports whether the attempt has timed out or was cut short.
func (a *queueAttempt) ended() bool { return a.ctx.Err() != nil || a.clock.Expired() }

// header is a Kafka header, or an attribute of a message.
type header struct{ name, value string }

// headers signs the delivery, and returns what a webhook would carry.
func (a *queueAttempt) headers() []header {
	headers := []header{
		{"content-type", cmp.Or(a.ContentType, "application/json")},
		{"webhook-event-type", a.EventType},
		{"webhook-attempt", strconv.Itoa(a.number)},
	}
	for line := range strings.Lines(string(a.to.signer.AppendHeaders(nil, a.EventID, time.Now(), a.Body))) {
		name, value, _ := strings.Cut(line, ":")
		headers = append(headers, header{name, strings.TrimSpace(value)})
	}
	if a.Notice != "" {
		headers = append(headers, header{model.NoticeHeader, a.Notice})
	}
	return headers
}

// digest returns a SHA-256 in hex. It also replaces an ordering key that a service would not take.
func digest[T string | []byte](data T) string {
	sum := sha256.Sum256([]byte(data))
	return hex.EncodeToString(sum[:])
}
