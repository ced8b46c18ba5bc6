package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"connectrpc.com/connect"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	pb "hooklane/controlplane/rpc/hooklane/v1"
	"hooklane/controlplane/service"
	"hooklane/internal/event"
	"hooklane/internal/jsonscan"
	"hooklane/internal/model"
)

func (r *request) deliverEvent(
	ctx context.Context, in *pb.DeliverWebhookEventRequest,
) (*pb.DeliverWebhookEventResponse, error) {
	envelope, fault := appendEnvelope(nil, in.Event)
	if fault != nil {
		return nil, fault
	}
	accepted, err := publish(ctx, r, r.Service.Events.Publish, envelope, frontend.IdempotencyKey(r.http.Header))
	return &pb.DeliverWebhookEventResponse{Id: accepted.ID}, err
}

// publish counts the JSON that was made from a message toward the memory for bodies, and hands it to the service.
func publish[Out any](
	ctx context.Context, r *request, method func(context.Context, auth.Caller, service.Publication) (Out, error),
	text []byte, idempotencyKey string,
) (none Out, _ error) {
	holding := r.Bodies.NewHolding(ctx, r.caller)
	defer holding.Release()
	if err := holding.GrowTo(ctx, int64(len(text))); err != nil {
		return none, err
	}
	holding.Complete()
	traceparent := strings.TrimSpace(r.http.Header.Get(service.TraceField))
	return method(ctx, r.caller, service.Publication{JSON: text, IdempotencyKey: idempotencyKey, Traceparent: traceparent})
}

// publishEvents reads a batch only when the batch before has been answered. So their order holds,
// no batch overtakes one that was refused, and flow control slows a client that runs ahead.
func (s *Server) publishEvents(
	ctx context.Context, stream *connect.BidiStream[pb.PublishEventsRequest, pb.PublishEventsResponse],
) error {
	r := requestOf(ctx)
	if frontend.IdempotencyKey(r.http.Header) != "" {
		const problem = "would give each batch the same ids: set idempotency_key in each message instead"
		return r.finish(ctx, invalid(service.IdempotencyField, problem))
	}
	defer s.closeOnDrain(r)()
	callCtx, cancel := withoutDeadline(ctx)
	defer cancel()
	for {
		r.awaitMessage()
		batch, err := stream.Receive()
		r.messageArrived()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case s.draining.Err() != nil:
			const message = "this replica is stopping: send what has no answer on a new stream"
			return refuse(connect.CodeUnavailable, service.CodeUnavailable, "", message)
		case errors.Is(err, errTooManyEvents):
			return refuse(connect.CodeResourceExhausted, event.CodeTooLarge, "events", errTooManyEvents.Error())
		case err != nil:
			return err
		}
		accepted, err := r.publishBatch(callCtx, batch)
		if err := r.finish(ctx, err); err != nil {
			return err
		}
		if err := stream.Send(&pb.PublishEventsResponse{Ids: accepted.IDs}); err != nil {
			return err
		}
	}
}

func (r *request) publishBatch(ctx context.Context, in *pb.PublishEventsRequest) (none service.AcceptedBatch, err error) {
	r.caller, err = r.Identify(ctx, r.http.Header) // again, since a stream may outlast its key or its JWT
	if err := cmp.Or(err, checkKnown(in)); err != nil {
		return none, err
	}
	const namesBytes = 128 // about what JSON adds to an event
	text := append(make([]byte, 0, proto.Size(in)+namesBytes*min(len(in.Events), event.MaxBatchEvents)), `{"events":[`...)
	for i, e := range in.Events {
		if i > 0 {
			text = append(text, ',')
		}
		var fault *service.Error
		text, fault = appendEnvelope(text, e)
		if fault != nil {
			fault.Events = []service.EventFault{{Index: i, Code: fault.Code, Field: fault.Field, Message: fault.Message}}
			fault.Field = fmt.Sprintf("events[%d]", i)
			fault.Message = "none of the batch was accepted; " + fault.Field + ": " + fault.Message
			return none, fault
		}
	}
	return publish(ctx, r, r.Service.Events.PublishBatch, append(text, "]}"...), strings.TrimSpace(in.IdempotencyKey))
}

// appendEnvelope writes an event in the form in which the events topic stores it. A field that holds JSON
// is copied as it is, and so must be one whole value, or else it could write other fields.
func appendEnvelope(dst []byte, e *pb.Event) ([]byte, *service.Error) {
	dst = append(dst, '{')
	start := len(dst)
	tags, badTags := listField("tags", e.GetTags(), event.MaxTags, event.MaxLabelBytes)
	channels, badChannels := listField("channels", e.GetChannels(), model.MaxChannels, model.MaxNameBytes)
	if fault := cmp.Or(badTags, badChannels); fault != nil {
		return nil, fault
	}
	for _, f := range []struct {
		name, text string
		isJSON     bool
	}{
		{"tenant", e.GetTenant(), false}, {"id", e.GetId(), false}, {"type", e.GetType(), false},
		{"created_at", e.GetCreatedAt(), false}, {"ordering_key", e.GetOrderingKey(), false},
		{"endpoint", e.GetEndpoint(), false}, {"api_version", e.GetApiVersion(), false},
		{"resource_id", e.GetResourceId(), false}, {"tags", tags, true}, {"channels", channels, true},
		{"data", e.GetData(), true}, {"payload", e.GetPayload(), true}, {"version", e.GetVersion(), true},
		{"previous_attributes", e.GetPreviousAttributes(), true}, {"metadata", e.GetMetadata(), true},
		{"payload_text", e.GetPayloadText(), false}, {"content_type", e.GetContentType(), false},
	} {
		if f.text == "" {
			continue
		}
		if !f.isJSON && len(dst)+leastQuoted(f.text) > maxEventsBytes {
			problem := fmt.Sprintf("takes the message over the limit of %d bytes, as JSON", maxEventsBytes)
			fault := service.Invalid(event.CodeTooLarge, f.name, problem)
			fault.Kind = service.KindTooLarge
			return nil, fault
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(strconv.AppendQuote(dst, f.name), ':')
		if !f.isJSON {
			dst, _ = jsontext.AppendQuote(dst, f.text) // decoding has checked that it is UTF-8
			continue
		}
		value := strings.TrimPrefix(f.text, "\ufeff")
		if !jsonscan.Valid(value) {
			return nil, service.Invalid(event.CodeInvalid, f.name, "must be the text of one JSON value")
		}
		dst = append(dst, value...)
	}
	return append(dst, '}'), nil
}

// listField returns a list's JSON, or nothing if it is empty. The service says what is wrong with a list that is nearly right.
func listField(name string, items []string, maxItems, maxBytes int) (string, *service.Error) {
	if len(items) == 0 {
		return "", nil
	}
	if len(items) > 2*maxItems || slices.ContainsFunc(items, func(item string) bool { return len(item) > 2*maxBytes }) {
		return "", service.Invalid(event.CodeInvalid, name,
			fmt.Sprintf("may hold at most %d, of up to %d bytes each", maxItems, maxBytes))
	}
	text, _ := json.Marshal(items) // strings cannot fail
	return string(text), nil
}

// leastQuoted is a text's size in JSON, but for the escapes that only double a character.
func leastQuoted(text string) int {
	size := len(text)
	for _, c := range []byte(text) {
		if c < ' ' && !strings.ContainsRune("\b\f\n\r\t", rune(c)) {
			size += len(`\u0000`) - 1
		}
	}
	return size
}
