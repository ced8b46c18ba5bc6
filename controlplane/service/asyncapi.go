package service

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/tidwall/gjson"

	"hooklane/controlplane/auth"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

// AsyncAPI is an AsyncAPI 3.0 document from the platform's side. It has a channel and an operation
// for each event type, and a message for each version.
type AsyncAPI struct {
	AsyncAPI string `json:"asyncapi"`
	Info     struct {
		Title   string     `json:"title"`
		Version model.Date `json:"version" doc:"The newest of any type."`
	} `json:"info"`
	ContentType string                    `json:"defaultContentType"`
	Channels    map[string]AsyncChannel   `json:"channels"`
	Operations  map[string]AsyncOperation `json:"operations"`
}

// AsyncChannel describes an event type.
type AsyncChannel struct {
	Address     *string                 `json:"address" doc:"Null: it is each endpoint's URL."`
	Title       string                  `json:"title"`
	Description string                  `json:"description,omitempty"`
	Messages    map[string]AsyncMessage `json:"messages"`
}

// AsyncOperation says that the platform sends on a channel.
type AsyncOperation struct {
	Action  string            `json:"action"`
	Channel map[string]string `json:"channel"`
}

// AsyncMessage describes one version of an event type.
type AsyncMessage struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Headers     json.RawMessage `json:"headers"`
	Payload     json.RawMessage `json:"payload"`
	Examples    json.RawMessage `json:"examples,omitempty"`
	Version     model.Date      `json:"x-api-version,omitempty"`
	Sunset      model.Date      `json:"x-sunset,omitempty"`
}

const asyncHeaders = `{"type":"object","required":["webhook-id"],"properties":{"webhook-id":{"type":"string"},` +
	`"webhook-timestamp":{"type":"string"},"webhook-signature":{"type":"string"},` +
	`"webhook-attempt":{"type":"string"},"` + model.NoticeHeader + `":{"type":"string"}}}`

// notInKey finds the characters that would need escaping in a reference, and the "-" that marks such an escape.
var notInKey = regexp.MustCompile(`[^\w.]`)

// AsyncAPI returns the catalog as an AsyncAPI document.
func (s EventTypes) AsyncAPI(ctx context.Context, by auth.Caller) (AsyncAPI, error) {
	return run(ctx, s.core, by, OpGetAsyncAPI, nil, describeCatalog)
}

func describeCatalog(ctx context.Context, c *call) (AsyncAPI, error) {
	types, err := visibleTypes(ctx, c)
	doc := AsyncAPI{
		AsyncAPI: "3.0.0", ContentType: jsonType,
		Channels: map[string]AsyncChannel{}, Operations: map[string]AsyncOperation{},
	}
	doc.Info.Title, doc.Info.Version = cmp.Or(c.Platform, "Hooklane")+" webhooks", "0"
	for _, t := range types {
		key := notInKey.ReplaceAllStringFunc(t.Name, func(c string) string { return fmt.Sprintf("-%x", c) })
		channel := AsyncChannel{Title: t.Name, Description: t.Description, Messages: map[string]AsyncMessage{}}
		versions := t.Versions
		if versions == nil {
			versions = []model.Version{{}}
		}
		for _, v := range versions {
			id := cmp.Or(string(v.Date), "current")
			channel.Messages[id] = messageOf(t, v, "#/channels/"+key+"/messages/"+id+"/payload/properties/data")
			doc.Info.Version = max(doc.Info.Version, v.Date)
		}
		doc.Channels[key] = channel
		doc.Operations[key] = AsyncOperation{"send", map[string]string{"$ref": "#/channels/" + key}}
	}
	return doc, err
}

// messageOf takes the place in the document at which the version's schema will stand.
func messageOf(t *contract.Type, v model.Version, place string) AsyncMessage {
	name := gjson.AppendJSONString(nil, t.Name)
	m := AsyncMessage{
		Name: t.Name, Description: v.Description, Headers: []byte(asyncHeaders), Version: v.Date,
		Sunset: cmp.Or(v.Sunset, t.Sunset),
	}
	m.Payload = fmt.Appendf(nil, `{"type":"object","required":["id","type","created_at","data"],"deprecated":%t,`+
		`"properties":{"id":{"type":"string"},"type":{"const":%s},"created_at":{"type":"string","format":"date-time"},`+
		`"api_version":{"type":"string"},"data":%s}}`,
		m.Sunset != "", name, embedSchema(cmp.Or(v.Schema, "{}"), place))
	if v.Example != "" {
		m.Examples = fmt.Appendf(nil,
			`[{"payload":{"id":"evt_example","type":%s,"created_at":"%sT00:00:00Z","data":%s,"api_version":"%[2]s"}}]`,
			name, v.Date, v.Example)
	}
	return m
}

var (
	localRef = regexp.MustCompile(`([{,]"\$ref":")#(\\?/|")`)
	// unsupportedInAsyncAPI finds a reference by anchor or by id, and a bound of draft 4.
	unsupportedInAsyncAPI = regexp.MustCompile(`[{,]"\$ref":"(?:[^#]|#[^/\\"])|[{,]"exclusiveM(?:in|ax)imum":[tf]`)
	// discriminator finds OpenAPI's discriminator, which is an object. AsyncAPI's is a string.
	discriminator = regexp.MustCompile(`([{,]")(discriminator":\{"(?:propertyName|mapping)":)`)
	identity      = regexp.MustCompile(`"\$(?:id|schema)":"(?:[^"\\]|\\.)*",|,?"\$(?:id|schema)":"(?:[^"\\]|\\.)*"`)
)

// embedSchema makes a compact schema a part of the document, at whose root its pointers would otherwise start.
// It leaves out a schema that would make the whole document invalid.
func embedSchema(schema, place string) string {
	if unsupportedInAsyncAPI.MatchString(schema) {
		return `{"description":"AsyncAPI cannot hold this schema: get it from /v1/event_types."}`
	}
	schema = discriminator.ReplaceAllString(schema, "${1}x-$2")
	return localRef.ReplaceAllString(identity.ReplaceAllString(schema, ""), "${1}"+place+"$2")
}
