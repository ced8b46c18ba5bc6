package relay

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"hooklane/internal/event"
	"hooklane/internal/stream"
)

// head is the envelope without its payload.
type head struct {
	Tenant      string    `json:"tenant"`
	ID          string    `json:"id"`
	Type        string    `json:"type"`
	CreatedAt   time.Time `json:"created_at"`
	OrderingKey string    `json:"ordering_key,omitempty"`
}

// record wraps a row's payload in an envelope, or says why intake would refuse it.
func (c *Config) record(r *row) (stream.Record, error) {
	if r.payloadBytes > c.MaxEventBytes {
		return stream.Record{}, fmt.Errorf("payload has %d bytes; the limit is %d", r.payloadBytes, c.MaxEventBytes)
	}
	// Checked alone, or text such as `1,"endpoint":"we_1"` would add to the envelope.
	if !json.Valid(r.payload) {
		return stream.Record{}, errors.New("payload is not valid JSON")
	}
	value, err := json.Marshal(head{r.tenant, r.id, r.eventType, r.createdAt.Time.UTC(), r.orderingKey})
	if err != nil || !r.createdAt.Valid || r.createdAt.InfinityModifier != pgtype.Finite {
		return stream.Record{}, errors.New("created_at must be a time in the years 0 to 9999")
	}
	field := `,"data":`
	if c.WholeBody {
		field = `,"payload":`
	}
	value = append(append(append(value[:len(value)-1], field...), r.payload...), '}')
	e, err := event.Parse(value, c.MaxEventBytes)
	return stream.Record{Topic: c.Topic, Key: []byte(e.Tenant), Value: value}, err
}
