package rpc

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "hooklane/controlplane/rpc/hooklane/v1"
)

// spec is the REST API's description of itself.
type spec struct{ gjson.Result }

func (s spec) resolve(schema gjson.Result) gjson.Result {
	if ref := schema.Get(`\$ref`).Str; ref != "" {
		return s.Get(strings.ReplaceAll(ref[2:], "/", "."))
	}
	return schema
}

// gaps returns the fields of a schema, at any depth, that a message cannot carry.
func (s spec) gaps(schema gjson.Result, m protoreflect.MessageDescriptor, input bool) (found []string) {
	properties := s.resolve(schema).Get("properties").Map()
	if len(properties) == 0 {
		return []string{string(m.Name()) + " has no schema"}
	}
	for name, property := range properties {
		field := m.Fields().ByName(protoreflect.Name(name))
		if field == nil || input && field.Number() >= firstOutputField {
			found = append(found, fmt.Sprintf("%s.%s", m.Name(), name))
			continue
		}
		property = s.resolve(property)
		if field.IsList() && typeOf(property) == "array" {
			property = s.resolve(property.Get("items"))
		} else if field.IsList() {
			property = gjson.Parse(`{"type":"single"}`)
		}
		switch want := typeOf(property); {
		case want != "" && want != jsonType(field): // with none it is any JSON, which travels as text
			found = append(found, fmt.Sprintf("%s.%s as %s", m.Name(), name, want))
		case want == "object" && !field.IsMap():
			found = append(found, s.gaps(property, field.Message(), input)...)
		}
	}
	slices.Sort(found)
	return found
}

// typeOf leaves out the "null" of a list of types.
func typeOf(schema gjson.Result) string {
	if types := schema.Get("type").Array(); len(types) > 0 {
		return types[0].Str
	}
	return ""
}

func jsonType(field protoreflect.FieldDescriptor) string {
	if m := field.Message(); m != nil && m.Name() == "Timestamp" {
		return "string"
	}
	return map[protoreflect.Kind]string{
		protoreflect.StringKind: "string", protoreflect.BoolKind: "boolean", protoreflect.Int32Kind: "integer",
		protoreflect.DoubleKind: "number", protoreflect.MessageKind: "object",
	}[field.Kind()]
}

func TestTheMessagesHaveEveryFieldOfTheAPI(t *testing.T) {
	s := spec{newFixture(t).admin().rest(http.MethodGet, "/openapi.json", "")}
	const schema = ".content.application/json.schema"
	body := func(route string) gjson.Result { return s.Get("paths." + route + ".requestBody" + schema) }
	answer := func(route string) gjson.Result { return s.Get("paths." + route + ".responses.2??" + schema) }
	const endpoints, endpoint = "/v1/webhook_endpoints", `/v1/webhook_endpoints/\{id\}`
	var query []string
	for _, p := range s.Get("paths." + endpoints + `.get.parameters.#(in=="query")#`).Array() {
		query = append(query, p.Get("name").Raw+":"+p.Get("schema").Raw)
	}
	for _, pair := range []struct {
		schema  gjson.Result
		message proto.Message
		input   bool
		apart   string // what it lacks on purpose
	}{
		{body(endpoints + ".post"), new(pb.Webhook), true, "Webhook.verify"},            // it is in the request
		{body(endpoint + ".patch"), new(pb.Webhook), false, "Webhook.verify"},           // it also takes back what was shown
		{answer(endpoint + ".get"), new(pb.Webhook), false, "Webhook.previous_secrets"}, // only an export has them
		{answer(endpoints + ".get"), new(pb.ListWebhooksResponse), false, "Webhook.previous_secrets"},
		{gjson.Parse(`{"properties":{` + strings.Join(query, ",") + "}}"), new(pb.ListWebhooksRequest), true, ""},
		{body("/v1/events.post"), new(pb.Event), true, ""},
		{answer("/v1/events.post"), new(pb.DeliverWebhookEventResponse), false, "DeliverWebhookEventResponse.warnings"}, // an Event has no unknown fields
		{answer("/v1/events/batch.post"), new(pb.PublishEventsResponse), false, "PublishEventsResponse.warnings"},
		{answer(`/v1/deliveries/\{id\}.get`), new(pb.WebhookDelivery), false, ""},
		{answer(`/v1/deliveries/\{id\}/retry.post`), new(pb.RetryWebhookDeliveryResponse), false, ""},
		{s.Get("components.schemas.Details"), new(pb.Error), false, ""},
	} {
		if got := strings.Join(s.gaps(pair.schema, pair.message.ProtoReflect().Descriptor(), pair.input), ", "); got != pair.apart {
			t.Errorf("webhook_service.proto lacks %q, and should lack only %q", got, pair.apart)
		}
	}
}

func TestEveryFieldOfAnEventIsWritten(t *testing.T) {
	e := new(pb.Event)
	fields := e.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		value := protoreflect.ValueOfString(fmt.Sprint(i))
		if field := fields.Get(i); field.IsList() {
			e.ProtoReflect().Mutable(field).List().Append(value)
		} else {
			e.ProtoReflect().Set(field, value)
		}
	}
	envelope, _ := appendEnvelope(nil, e)
	for i := range fields.Len() {
		if name := fields.Get(i).TextName(); strings.Trim(gjson.GetBytes(envelope, name).Raw, `["]`) != fmt.Sprint(i) {
			t.Errorf("%s lacks %s", envelope, name)
		}
	}
}
