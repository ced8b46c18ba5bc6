package portal

import (
	"strings"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// queueKind is a kind of queue that the form for a new endpoint offers.
type queueKind struct {
	Type  model.DestinationType
	Name  string
	Place []queueField
}

// queueField is a form's field for a part of a queue's address.
type queueField struct {
	Name, Label, Example string
	Optional             bool
}

var queueKinds = []queueKind{
	{model.DestinationKafka, "Kafka", []queueField{
		{Name: "brokers", Label: "Brokers", Example: "kafka-1.shop.example:9093, kafka-2.shop.example:9093"},
		{Name: "topic", Label: "Topic", Example: "webhooks"},
	}},
	{model.DestinationSQS, "SQS", []queueField{
		{Name: "queue_url", Label: "The queue's URL", Example: "https://sqs.eu-west-1.amazonaws.com/123456789012/orders"},
		{Name: "region", Label: "Region", Example: "As in the URL", Optional: true},
	}},
	{model.DestinationEventBridge, "EventBridge", []queueField{
		{Name: "event_bus", Label: "The bus's name or ARN", Example: "default", Optional: true},
		{Name: "region", Label: "Region", Example: "As in the ARN", Optional: true},
		{Name: "source", Label: "Source", Example: "hooklane", Optional: true},
	}},
	{model.DestinationPubSub, "Pub/Sub", []queueField{
		{Name: "topic", Label: "Topic", Example: "projects/PROJECT/topics/TOPIC"},
	}},
}

// QueueKinds is for the form's switch.
func (settingsForm) QueueKinds() []queueKind { return queueKinds }

// NewQueue returns the kind of queue that the form adds, or nil.
func (f settingsForm) NewQueue() *queueKind {
	for i, kind := range queueKinds {
		if f.Endpoint.ID == "" && kind.Type == valueOf(f.Endpoint.Destination).Type {
			return &queueKinds[i]
		}
	}
	return nil
}

// typedQueue returns the queue in the form for a new endpoint, or nil if that is for a URL.
func (v *visit) typedQueue() *service.Destination {
	d := &service.Destination{
		Type:    model.DestinationType(v.field("queue")),
		Brokers: strings.Fields(strings.ReplaceAll(v.field("brokers"), ",", " ")),
		SASL:    v.field("sasl"), Topic: v.field("topic"), QueueURL: v.field("queue_url"),
		Region: v.field("region"), EventBus: v.field("event_bus"), Source: v.field("source"),
	}
	if (settingsForm{Endpoint: service.Endpoint{Destination: d}}).NewQueue() == nil {
		return nil
	}
	if len(d.Brokers) == 0 {
		d.Brokers = nil // or it would count as given, which only Kafka allows
	}
	if v.field("plaintext") != "" {
		d.TLS = new(false)
	}
	if typed := v.typedCredentials(); *typed != (service.Credentials{}) {
		d.Credentials = typed
	}
	return d
}
