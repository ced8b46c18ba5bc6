package service

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"hooklane/internal/model"
)

// Destination is a queue that takes the place of a URL. It is given and shown in the same shape, so that what is
// shown can be sent back.
type Destination struct {
	Type    model.DestinationType `json:"type,omitempty" doc:"kafka, sqs, eventbridge or pubsub."`
	Address string                `json:"address,omitempty" doc:"The queue's name for people. It follows from the rest, and is ignored if given."`

	Brokers []string `json:"brokers,omitempty" maxItems:"10" doc:"Of kafka: host:port."`
	TLS     *bool    `json:"tls,omitempty" doc:"Of kafka; true by default. False needs the operator's --allow-http."`
	SASL    string   `json:"sasl,omitempty" doc:"Of kafka: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."`
	Topic   string   `json:"topic,omitempty" doc:"Of kafka, or of pubsub as projects/PROJECT/topics/TOPIC."`

	QueueURL string `json:"queue_url,omitempty" doc:"Of sqs."`
	Region   string `json:"region,omitempty" doc:"Of sqs and eventbridge, unless the queue's URL or the bus's ARN names it."`
	EventBus string `json:"event_bus,omitempty" doc:"Of eventbridge: a name or an ARN; default by default."`
	Source   string `json:"source,omitempty" doc:"Of eventbridge: the source of its events; hooklane by default."`

	ServiceURL string `json:"service_url,omitempty" doc:"Of eventbridge and pubsub, in place of the service's usual address."`

	Credentials *Credentials `json:"credentials,omitempty" doc:"Never shown. Leaving them out keeps those that are stored, if nothing else in destination changes."`
}

// destinationFields holds the fields that each type of destination takes.
var destinationFields = map[model.DestinationType][]string{
	model.DestinationKafka:       {"brokers", "topic", "tls", "sasl", "credentials"},
	model.DestinationSQS:         {"queue_url", "region", "credentials"},
	model.DestinationEventBridge: {"event_bus", "region", "source", "service_url", "credentials"},
	model.DestinationPubSub:      {"topic", "service_url", "credentials"},
}

// attributePattern is what every queue takes as the name of a header.
var attributePattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func showDestination(d *model.Destination) *Destination {
	if d == nil {
		return nil
	}
	shown := &Destination{
		Type: d.Type, Address: d.Address(), Brokers: d.Brokers, SASL: d.SASL, Topic: d.Topic,
		QueueURL: d.QueueURL, Region: d.Region, EventBus: d.EventBus, Source: d.Source, ServiceURL: d.ServiceURL,
	}
	if d.Type == model.DestinationKafka {
		shown.TLS = new(!d.Plaintext)
	}
	return shown
}

func badDestination(field, problem string) error {
	return Invalid("destination_invalid", "destination"+field, problem)
}

// applyURLOrDestination sets where an endpoint's events go. A URL replaces a destination, and the other way round.
func (p urlPolicy) applyURLOrDestination(url Optional[string], given Optional[Destination], t *model.Target) (err error) {
	switch {
	case url.HasValue() && given.HasValue():
		return badDestination("", "stands in place of url: give one of them")
	case url.HasValue():
		t.Destination = nil
		t.URL, err = p.parseURL("url", url.Value)
	case given.HasValue():
		t.URL = ""
		t.Destination, err = p.parseDestination(given.Value, t.Destination)
	case (url.Null || t.URL == "") && (given.Null || t.Destination == nil):
		return Invalid("url_invalid", "url", "is required, unless there is a destination")
	}
	return err
}

// moved reports whether an endpoint's events go elsewhere than before, or to a queue with other credentials.
func moved(old, now *model.Target) bool {
	return old.URL != now.URL || !reflect.DeepEqual(old.Destination, now.Destination)
}

func (p urlPolicy) parseDestination(given Destination, old *model.Destination) (d *model.Destination, err error) {
	d = &model.Destination{Type: model.DestinationType(keyword(string(given.Type)))}
	takes, known := destinationFields[d.Type]
	if !known {
		return nil, badDestination(".type", "must be kafka, sqs, eventbridge or pubsub")
	}
	given.Type, given.Address = "", ""
	if err := onlyFields("", &given, takes); err != nil {
		return nil, err
	}
	switch d.Type {
	case model.DestinationKafka:
		err = p.parseKafka(&given, d)
	case model.DestinationSQS:
		err = p.parseSQS(&given, d)
	case model.DestinationEventBridge:
		err = cmp.Or(parseEventBridge(&given, d), p.parseServiceURL(given.ServiceURL, d))
	case model.DestinationPubSub:
		err = cmp.Or(parsePubSub(&given, d), p.parseServiceURL(given.ServiceURL, d))
	}
	if err = cmp.Or(err, applyCredentials(given.Credentials, old, d)); err != nil {
		return nil, err
	}
	return d, nil
}

// onlyFields refuses a field that is for another type of destination.
func onlyFields[Object any](under string, given *Object, takes []string) error {
	for field, value := range reflect.ValueOf(given).Elem().Fields() {
		if name := fieldName(field); !value.IsZero() && !slices.Contains(takes, name) {
			return badDestination(under+"."+name, "is not for this type of destination, which takes "+strings.Join(takes, ", "))
		}
	}
	return nil
}

// checkDestination refuses the settings that only a web server could use, rather than ignore them.
func checkDestination(t *model.Target) error {
	if t.Destination == nil {
		return nil
	}
	misplaced := map[string]bool{"method": t.Method != "", "headers": len(t.Headers) > 0, "auth": t.Auth.Type != ""}
	for _, field := range slices.Sorted(maps.Keys(misplaced)) {
		if misplaced[field] {
			return Invalid("destination_invalid", field, "is for a url, not for a destination: set it to null")
		}
	}
	switch name := t.HeaderName(); {
	case !attributePattern.MatchString(name) || strings.HasPrefix(strings.ToLower(name), "goog"):
		return Invalid("destination_invalid", "signature_header",
			"must have only letters, digits, - and _ for a destination, and not start with goog")
	case t.Auth.Certificate != "" && strings.HasPrefix(t.Destination.Servers()[0], "http://"):
		return Invalid("auth_invalid", "auth.client_certificate", "needs a destination with TLS")
	}
	return nil
}
