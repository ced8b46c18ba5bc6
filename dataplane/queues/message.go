package queues

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"hooklane/dataplane/egress"
	"hooklane/dataplane/sign"
	"hooklane/internal/model"
)

// message is one attempt to put a delivery on a queue.
type message struct {
	model.Delivery
	number   int
	reporter egress.Reporter

	headers []header      // set by sign
	verdict *model.Result // what the service said of this message, if it told its batch's messages apart
}

// header is a Kafka header, or an attribute of a message.
type header struct{ name, value string }

// sign gives the message the headers that a webhook would carry.
func (m *message) sign(signer *sign.Signer) {
	m.headers = []header{
		{"content-type", cmp.Or(m.ContentType, "application/json")},
		{"webhook-event-type", m.EventType},
		{"webhook-attempt", strconv.Itoa(m.number)},
	}
	for line := range strings.Lines(string(signer.AppendHeaders(nil, m.EventID, time.Now(), m.Body))) {
		name, value, _ := strings.Cut(line, ":")
		m.headers = append(m.headers, header{name, strings.TrimSpace(value)})
	}
	if m.IsTest() {
		m.headers = append(m.headers, header{model.TestHeader, "true"})
	}
	if m.Notice != "" {
		m.headers = append(m.headers, header{model.NoticeHeader, m.Notice})
	}
}

// digest returns a SHA-256 in hex. It also replaces an ordering key that a service would not take.
func digest[T string | []byte](data T) string {
	sum := sha256.Sum256([]byte(data))
	return hex.EncodeToString(sum[:])
}
