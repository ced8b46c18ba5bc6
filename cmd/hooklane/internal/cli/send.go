package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/jsonscan"
	"hooklane/internal/model"
)

const eventsPath = "/v1/events"

// eventArguments describe the event of a command that publishes one.
type eventArguments struct {
	Type string      `arg:"" help:"The event's type, such as order.paid."`
	Data rawArgument `arg:"" help:"Its data: JSON, @FILE, or - for standard input. Receivers get these bytes."`

	EventID     string   `placeholder:"ID" help:"Sent as webhook-id. By default a new one."`
	OrderingKey string   `placeholder:"KEY" help:"Events with one key keep their order, at endpoints that ask for it."`
	Channel     []string `placeholder:"NAME" help:"Also reach the endpoints that have this channel. Repeatable."`
	WholeBody   bool     `help:"The data is the whole body, with no envelope around it."`
}

// Send publishes an event.
type Send struct {
	eventArguments
	OnlyEndpoint *id `placeholder:"ID" help:"Send to this endpoint and no other."`
	TenantFlags
}

// Run is kong's hook.
func (s *Send) Run(ctx context.Context, c *Console, api *client.Client) error {
	var more string
	if s.OnlyEndpoint != nil {
		more = `,"endpoint":` + jsonscan.Quote(string(*s.OnlyEndpoint))
	}
	answer, err := s.publish(c, more, func(event []byte) (gjson.Result, error) {
		return api.Call(ctx, http.MethodPost, eventsPath, event)
	})
	if err != nil {
		return err
	}
	return c.result(s.JSON, answer, "%s", answer.Get("id"))
}

// publish posts the event with some more members, each of which starts with a comma.
func (s *eventArguments) publish(c *Console, more string, post func(event []byte) (gjson.Result, error)) (gjson.Result, error) {
	data, err := s.data(c)
	if err != nil {
		return gjson.Result{}, err
	}
	eventID := cmp.Or(s.EventID, model.NewID(model.EventPrefix, time.Now()))
	answer, err := post(s.envelope(eventID, more, data))
	if client.IsTransient(err) {
		err = fmt.Errorf("%w. With --event-id %s, sending it again is safe", err, eventID)
	}
	return answer, err
}

// data returns one JSON value, so that none of it can pass for a field of the envelope.
func (s *eventArguments) data(c *Console) (data []byte, err error) {
	data = []byte(s.Data)
	if path, inFile := strings.CutPrefix(string(s.Data), "@"); inFile || path == "-" {
		if data, err = c.read(path); err != nil {
			return nil, err
		}
	}
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); bad {
		return nil, fmt.Errorf(`the data is not one JSON value in UTF-8 (%w, at byte %d): write it as '{"order":"A-17"}', or name a file as @FILE`, syntax, syntax.Offset)
	}
	return data, nil
}

// envelope is spliced, since package json would respace the data.
func (s *eventArguments) envelope(eventID, more string, data []byte) []byte {
	head := `{"id":` + jsonscan.Quote(eventID) + `,"type":` + jsonscan.Quote(s.Type)
	if s.OrderingKey != "" {
		head += `,"ordering_key":` + jsonscan.Quote(s.OrderingKey)
	}
	if len(s.Channel) > 0 {
		channels, _ := json.Marshal(s.Channel) // strings cannot fail
		head += `,"channels":` + string(channels)
	}
	name := "data"
	if s.WholeBody {
		name = "payload"
	}
	return fmt.Appendf(nil, `%s,"%s":%s}`, head+more, name, data)
}
