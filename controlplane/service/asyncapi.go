package service

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/tidwall/gjson"

	"hooklane/internal/contract"
	"hooklane/internal/model"
)

// asyncAPI is an AsyncAPI 3.0 document, as the platform's side: a channel and an operation for each type, and a message for each version.
type asyncAPI struct {
	AsyncAPI string `json:"asyncapi"`
	Info     struct {
		Title   string     `json:"title"`
		Version model.Date `json:"version" doc:"The newest of any type."`
	} `json:"info"`
	ContentType string                    `json:"defaultContentType"`
	Channels    map[string]asyncChannel   `json:"channels"`
	Operations  map[string]asyncOperation `json:"operations"`
}

type asyncChannel struct {
	Address     *string                 `json:"address" doc:"Null: it is each endpoint's URL."`
	Title       string                  `json:"title"`
	Description string                  `json:"description,omitempty"`
	Messages    map[string]asyncMessage `json:"messages"`
}

type asyncOperation struct {
	Action  string            `json:"action"`
	Channel map[string]string `json:"channel"`
}

type asyncMessage struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Headers     json.RawMessage `json:"headers"`
	Payload     json.RawMessage `json:"payload"`
	Examples    json.RawMessage `json:"examples,omitempty"`
	Version     model.Date      `json:"x-api-version,omitempty"`
	Sunset      model.Date      `json:"x-sunset,omitempty"`
}

const asyncHeaders = `{"type":"object","required":["webhook-id"],"properties":{"webhook-id":{"type":"string"},"webhook-timestamp":{"type":"string"},` +
	`"webhook-signature":{"type":"string"},"webhook-attempt":{"type":"string"},"` + model.NoticeHeader + `":{"type":"string"}}}`

// notInKey is what would need escaping in a reference, and the character that marks it.
var notInKey = regexp.MustCompile(`[^\w.]`)

func (s *Server) getAsyncAPI(ctx context.Context, _ *struct{}) (*reply[asyncAPI], error) {
	types, err := s.cfg.Registry.Catalog(ctx)
	doc := asyncAPI{AsyncAPI: "3.0.0", ContentType: jsonType, Channels: map[string]asyncChannel{}, Operations: map[string]asyncOperation{}}
	doc.Info.Title, doc.Info.Version = cmp.Or(s.cfg.Platform, "Hooklane")+" webhooks", "0"
	for _, t := range types.Types() {
		key := notInKey.ReplaceAllStringFunc(t.Name, func(c string) string { return fmt.Sprintf("-%x", c) })
		channel := asyncChannel{Title: t.Name, Description: t.Description, Messages: map[string]asyncMessage{}}
		versions := t.Versions
		if versions == nil {
			versions = []model.Version{{}}
		}
		for _, v := range versions {
			id := cmp.Or(string(v.Date), "current")
			channel.Messages[id] = messageOf(t, v, "#/channels/"+key+"/messages/"+id+"/payload/properties/data")
			doc.Info.Version = max(doc.Info.Version, v.Date)
		}
		doc.Channels[key], doc.Operations[key] = channel, asyncOperation{"send", map[string]string{"$ref": "#/channels/" + key}}
	}
	return &reply[asyncAPI]{doc}, err
}

// messageOf takes the place in the document at which the version's schema will stand.
func messageOf(t *contract.Type, v model.Version, place string) asyncMessage {
	name := gjson.AppendJSONString(nil, t.Name)
	m := asyncMessage{Name: t.Name, Description: v.Description, Headers: []byte(asyncHeaders), Version: v.Date, Sunset: cmp.Or(v.Sunset, t.Sunset)}
	m.Payload = fmt.Appendf(nil, `{"type":"object","required":["id","type","created_at","data"],"deprecated":%t,"properties":{"id":{"type":"string"},`+
		`"type":{"const":%s},"created_at":{"type":"string","format":"date-time"},"api_version":{"type":"string"},"data":%s}}`,
		m.Sunset != "", name, rebased(cmp.Or(v.Schema, "{}"), place))
	if v.Example != "" {
		m.Examples = fmt.Appendf(nil, `[{"payload":{"id":"evt_example","type":%s,"created_at":"%sT00:00:00Z","data":%s,"api_version":"%[2]s"}}]`, name, v.Date, v.Example)
	}
	return m
}

var (
	localRef = regexp.MustCompile(`([{,]"\$ref":")#(\\?/|")`)
	// foreign finds a reference by anchor or by id, and a bound of draft 4.
	foreign = regexp.MustCompile(`[{,]"\$ref":"(?:[^#]|#[^/\\"])|[{,]"exclusiveM(?:in|ax)imum":[tf]`)
	// discriminator finds OpenAPI's. AsyncAPI's is a string.
	discriminator = regexp.MustCompile(`([{,]")(discriminator":\{"(?:propertyName|mapping)":)`)
	identity      = regexp.MustCompile(`"\$(?:id|schema)":"(?:[^"\\]|\\.)*",|,?"\$(?:id|schema)":"(?:[^"\\]|\\.)*"`)
)

// rebased makes a compact schema a part of the document, at whose root its pointers would otherwise start.
// It leaves out one that would make the whole document invalid.
func rebased(schema, place string) string {
	if foreign.MatchString(schema) {
		return `{"description":"AsyncAPI cannot hold this schema: get it from ` + typesPath + `."}`
	}
	schema = discriminator.ReplaceAllString(schema, "${1}x-$2")
	return localRef.ReplaceAllString(identity.ReplaceAllString(schema, ""), "${1}"+place+"$2")
}
