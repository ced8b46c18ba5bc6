package rig

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protowire"

	"hooklane/internal/stream"
)

// An Interface is a way to publish events.
type Interface int

// The interfaces.
const (
	Topic       Interface = iota // without brokers, this means Batches
	Batches                      // POST /v1/events/batch
	SinglePosts                  // POST /v1/events, several at once, which keeps no order
	GRPC                         // a call of PublishEvents for each batch
)

// Produce writes events straight to their topic. It needs brokers.
func (r *Rig) Produce(ctx context.Context, batch []stream.Record) error {
	for i := range batch {
		batch[i].Topic = r.cluster.names.Events
	}
	return r.cluster.stream.Produce(ctx, batch)
}

// Publish is a traffic.Publish.
func (r *Rig) Publish(ctx context.Context, batch []stream.Record) error {
	switch through := r.config.Through; {
	case through == Topic && r.cluster != nil:
		return r.Produce(ctx, batch)
	case through == SinglePosts:
		return r.postEach(ctx, batch)
	case through == GRPC:
		return r.publishByGRPC(ctx, batch)
	}
	r.batch = append(r.batch[:0], `{"events":[`...)
	for _, record := range batch {
		r.batch = append(append(r.batch, record.Value...), ',')
	}
	r.batch = append(r.batch[:len(r.batch)-1], "]}"...)
	_, err := r.callAPI(ctx, http.MethodPost, "/v1/events/batch", r.batch)
	if err != nil {
		r.batch = nil // the transport may still be reading it
	}
	return err
}

func (r *Rig) postEach(ctx context.Context, batch []stream.Record) error {
	var calls errgroup.Group
	calls.SetLimit(maxCalls)
	for _, record := range batch {
		calls.Go(func() error {
			if _, err := r.callAPI(ctx, http.MethodPost, "/v1/events", record.Value); err != nil {
				// Not wrapped, since a refusal of one event does not mean that none of the batch may arrive.
				return fmt.Errorf("one of %d events: %s", len(batch), err.Error())
			}
			return nil
		})
	}
	return calls.Wait()
}

// grpcFields numbers the fields of hooklane.v1.Event that the events of a run have.
var grpcFields = map[string]protowire.Number{"tenant": 1, "id": 2, "type": 3, "data": 5, "ordering_key": 7}

func (r *Rig) publishByGRPC(ctx context.Context, batch []stream.Record) error {
	const prefixBytes, eventsField = 5, 1
	body := make([]byte, prefixBytes)
	var event []byte
	for _, record := range batch {
		event = event[:0]
		for name, value := range gjson.ParseBytes(record.Value).ForEach {
			event = protowire.AppendString(protowire.AppendTag(event, grpcFields[name.Str], protowire.BytesType), value.String())
		}
		body = protowire.AppendBytes(protowire.AppendTag(body, eventsField, protowire.BytesType), event)
	}
	binary.BigEndian.PutUint32(body[1:], uint32(len(body)-prefixBytes))

	url := r.api.Load().api + "/hooklane.v1.WebhookService/PublishEvents"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + r.adminKey}, "Content-Type": {"application/grpc"}}
	response, err := r.grpcClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil || response.Trailer.Get("Grpc-Status") == "0" {
		return err
	}
	return fmt.Errorf("PublishEvents failed: %s%s", response.Header.Get("Grpc-Message"), response.Trailer.Get("Grpc-Message"))
}

func newGRPCClient() *http.Client {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &http.Client{Transport: &http.Transport{Protocols: &protocols}, Timeout: callTimeout}
}
