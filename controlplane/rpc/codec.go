package rpc

import (
	"fmt"
	"strings"

	"connectrpc.com/connect"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "hooklane/controlplane/rpc/hooklane/v1"
	"hooklane/controlplane/service"
	"hooklane/internal/event"
)

// codec differs from Connect's own in two ways. It refuses an unknown name in JSON. And it
// counts a batch's events before it decodes them, since an empty event grows a hundredfold in memory.
type codec struct {
	name      string
	marshal   func(proto.Message) ([]byte, error)
	unmarshal func([]byte, proto.Message) error
	count     func(batch []byte) int
}

func withCodecs() connect.Option {
	return connect.WithOptions(
		connect.WithCodec(codec{"proto", proto.Marshal, proto.Unmarshal, countBinary}),
		connect.WithCodec(codec{"json", protojson.Marshal, protojson.Unmarshal, countJSON}),
		connect.WithCodec(codec{"json; charset=utf-8", protojson.Marshal, protojson.Unmarshal, countJSON}),
	)
}

func (c codec) Name() string { return c.name }

func (c codec) Marshal(m any) ([]byte, error) { return c.marshal(m.(proto.Message)) }

func (c codec) Unmarshal(data []byte, m any) error {
	if _, batch := m.(*pb.PublishEventsRequest); batch && c.count(data) > event.MaxBatchEvents {
		return errTooManyEvents
	}
	return c.unmarshal(data, m.(proto.Message))
}

var errTooManyEvents = fmt.Errorf("a batch may hold at most %d events", event.MaxBatchEvents)

// countBinary stops at damage, as decoding will.
func countBinary(batch []byte) (events int) {
	const eventsField = 1
	for {
		number, _, size := protowire.ConsumeField(batch)
		if size < 0 {
			return events
		}
		batch = batch[size:]
		if number == eventsField {
			events++
		}
	}
}

func countJSON(batch []byte) int { return int(gjson.GetBytes(batch, "events.#").Int()) }

// checkKnown refuses a field of a newer definition, which would otherwise be dropped silently.
func checkKnown(request proto.Message) error {
	return protorange.Range(request.ProtoReflect(), func(at protopath.Values) error {
		m, ok := at.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok || len(m.GetUnknown()) == 0 {
			return nil
		}
		number, _, _ := protowire.ConsumeTag(m.GetUnknown())
		return refuse(connect.CodeInvalidArgument, service.CodeFieldUnknown, strings.TrimPrefix(at.Path[1:].String(), "."),
			fmt.Sprintf("%s has no field %d of that type in this version of Hooklane", m.Descriptor().Name(), number))
	})
}
