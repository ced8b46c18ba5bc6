package rpc

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "hooklane/controlplane/rpc/hooklane/v1"
	"hooklane/controlplane/service"
)

// fill gives every field of v a value, and no two texts or numbers the same value.
func fill(v reflect.Value, n *int64) {
	*n++
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), n)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), n)
	case reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"name": "value"}))
	case reflect.String:
		v.SetString(time.Duration(*n).String())
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64, reflect.Float64:
		v.Set(reflect.ValueOf(*n * 1e6).Convert(v.Type()))
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			v.Set(reflect.ValueOf(time.Unix(*n, 0)))
			return
		}
		for _, field := range v.Fields() {
			if field.CanSet() {
				fill(field, n)
			}
		}
	}
}

// expectSameAsJSON checks a message against the JSON that the REST API shows for the same object.
func expectSameAsJSON[T any](t *testing.T, object T, got proto.Message) {
	t.Helper()
	text, err := json.Marshal(object)
	must(t, err)
	want := got.ProtoReflect().New().Interface()
	must(t, protojson.Unmarshal(text, want))
	expectEqual(t, got, want)
}

func TestEveryFieldThatIsShownIsConverted(t *testing.T) {
	var e service.Endpoint
	var d service.Delivery
	fill(reflect.ValueOf(&e).Elem(), new(int64))
	fill(reflect.ValueOf(&d).Elem(), new(int64))
	e.PreviousSecrets, e.Destination.Credentials = nil, nil // these, and the next, are never shown here
	e.Auth.Password, e.Auth.ClientSecret, e.Auth.Key = "", "", ""
	e.Batch.MaxEvents.Null, e.Batch.MaxWait.Null = false, false
	expectSameAsJSON(t, e, webhookMessage(&e))
	expectSameAsJSON(t, d, deliveryMessage(&d))
}

// fillMessage does for the input fields of a message what fill does for a struct.
func fillMessage(m protoreflect.Message) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		text := protoreflect.ValueOfString(string(field.FullName()))
		switch {
		case field.Number() >= firstOutputField:
		case field.IsMap():
			m.Mutable(field).Map().Set(text.MapKey(), text)
		case field.IsList():
			m.Mutable(field).List().Append(text)
		case field.Message() != nil:
			fillMessage(m.Mutable(field).Message())
		default:
			m.Set(field, map[protoreflect.Kind]protoreflect.Value{
				protoreflect.StringKind: text,
				protoreflect.BoolKind:   protoreflect.ValueOfBool(true),
				protoreflect.Int32Kind:  protoreflect.ValueOfInt32(int32(field.Number())),
				protoreflect.DoubleKind: protoreflect.ValueOfFloat64(float64(field.Number())),
			}[field.Kind()])
		}
	}
}

func TestEveryFieldThatIsGivenIsConverted(t *testing.T) {
	w := new(pb.Webhook)
	fillMessage(w.ProtoReflect())
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(w)
	must(t, err)
	var want service.EndpointChange
	must(t, json.Unmarshal(text, &want))
	if got := changeOf(w, nil, nil); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}
