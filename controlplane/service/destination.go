package service

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hooklane/internal/model"
	"hooklane/resolver"
)

// Destination is a queue that takes the place of a URL. It is given and shown in the same shape, so that what is
// shown can be sent back.
type Destination struct {
	Type    model.DestinationType `json:"type,omitempty" choices:"kafka,sqs,eventbridge,pubsub"`
	Address string                `json:"address,omitempty" doc:"The queue's name for people. It follows from the rest, and is ignored if given."`

	Brokers []string `json:"brokers,omitempty" maxItems:"10" doc:"Of kafka: host:port."`
	TLS     *bool    `json:"tls,omitempty" doc:"Of kafka; true by default. False needs the operator's --allow-http."`
	SASL    string   `json:"sasl,omitempty" choices:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512" doc:"Of kafka."`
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

func badDestination(field, problem string) *Error {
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
		return Invalid("url_invalid", "url", "is required, unless there is a destination").plainly("is required")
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

// The names that the services allow.
var (
	kafkaTopicPattern  = regexp.MustCompile(`^[\w.-]{1,249}$`)
	pubSubTopicPattern = regexp.MustCompile(`^projects/[a-z0-9][a-z0-9.:-]{0,99}/topics/[A-Za-z][\w.~+%-]{2,254}$`)
	queuePathPattern   = regexp.MustCompile(`^(?:/[\w-]{1,64}){1,3}/[\w-]{1,80}(?:\.fifo)?$`)
	queueHostPattern   = regexp.MustCompile(`(?:^|\.)sqs(?:-fips)?\.([a-z0-9-]+)\.` +
		`(?:(?:vpce\.)?amazonaws\.|api\.(?:aws$|amazonwebservices\.))` +
		`|^([a-z0-9-]+)\.queue\.amazonaws\.`)
	eventBusPattern = regexp.MustCompile(`^(?:arn:aws[\w-]{0,20}:events:([a-z0-9-]+):\d{12}:event-bus/)?[\w./-]{1,256}$`)
	sourcePattern   = regexp.MustCompile(`^[!-~]{1,256}$`)
	regionPattern   = regexp.MustCompile(`^[a-z]{2,8}(?:-[a-z]{1,16}){1,3}-\d{1,2}$`)
)

func (p urlPolicy) parseKafka(given *Destination, d *model.Destination) error {
	d.Plaintext = given.TLS != nil && !*given.TLS
	d.Topic = strings.TrimSpace(given.Topic)
	d.SASL = strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(given.SASL), "_", "-"))
	switch {
	case d.Plaintext && !p.allowHTTP:
		return badDestination(".tls", "must be true; plain text needs the operator's --allow-http").plainly("is required here")
	case len(given.Brokers) == 0:
		return badDestination(".brokers", "must name at least one broker, as host:port")
	case !kafkaTopicPattern.MatchString(d.Topic) || d.Topic == "." || d.Topic == "..":
		return badDestination(".topic", "must be 1 to 249 letters, digits, dots, - and _")
	case !slices.Contains([]string{"", model.SASLPlain, model.SASLScramSHA256, model.SASLScramSHA512}, d.SASL):
		return badDestination(".sasl", "must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	}
	for i, text := range given.Brokers {
		field := fmt.Sprintf(".brokers[%d]", i)
		text = strings.TrimSpace(text)
		if _, port, err := net.SplitHostPort(text); err != nil || port == "" || strings.ContainsAny(text, "/?#@,") {
			return badDestination(field, "must be one host:port, such as kafka.example.com:9093, with no scheme")
		}
		u, err := p.parseServer(field, d.BrokerURL(text))
		if err != nil {
			return err
		}
		if broker := net.JoinHostPort(u.Host, strconv.Itoa(int(u.Port))); !slices.Contains(d.Brokers, broker) {
			d.Brokers = append(d.Brokers, broker)
		}
	}
	return nil
}

func (p urlPolicy) parseSQS(given *Destination, d *model.Destination) error {
	const want = "must be the queue's URL, not its name or ARN, such as https://sqs.eu-west-1.amazonaws.com/123456789012/orders"
	if !strings.Contains(given.QueueURL, "://") {
		return badDestination(".queue_url", want)
	}
	u, err := p.parseServer(".queue_url", given.QueueURL)
	if err != nil {
		return err
	}
	u.Target = strings.TrimSuffix(u.Target, "/")
	if !queuePathPattern.MatchString(u.Target) {
		return badDestination(".queue_url", want)
	}
	d.QueueURL = u.String()
	return parseRegion(given.Region, queueHostPattern.FindStringSubmatch(u.Host), d)
}

func parseEventBridge(given *Destination, d *model.Destination) error {
	d.EventBus = cmp.Or(strings.TrimSpace(given.EventBus), "default")
	d.Source = cmp.Or(strings.TrimSpace(given.Source), "hooklane")
	bus := eventBusPattern.FindStringSubmatch(d.EventBus)
	switch {
	case bus == nil:
		return badDestination(".event_bus", "must be the name or the ARN of an event bus")
	case !sourcePattern.MatchString(d.Source) || strings.HasPrefix(d.Source, "aws."):
		return badDestination(".source",
			"must be 1 to 256 ASCII characters with no space, such as com.example.shop, and not start with aws.")
	}
	return parseRegion(given.Region, bus, d)
}

// parseRegion takes the match of a queue's host or a bus's ARN. A group that is not empty holds the region that it names.
func parseRegion(given string, match []string, d *model.Destination) error {
	var implied string
	if match != nil {
		implied = cmp.Or(match[1:]...)
	}
	d.Region = cmp.Or(keyword(given), implied)
	switch {
	case !regionPattern.MatchString(d.Region):
		return badDestination(".region", "must be an AWS region, such as eu-west-1")
	case implied != "" && implied != d.Region:
		return badDestination(".region", "must be "+implied+", where the queue or bus is, or be left out")
	}
	return nil
}

func parsePubSub(given *Destination, d *model.Destination) error {
	d.Topic = strings.TrimPrefix(strings.TrimSpace(given.Topic), "//pubsub.googleapis.com/")
	if !pubSubTopicPattern.MatchString(d.Topic) {
		return badDestination(".topic", "must be the topic's full name: projects/PROJECT/topics/TOPIC")
	}
	return nil
}

func (p urlPolicy) parseServiceURL(text string, d *model.Destination) error {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	u, err := p.parseServer(".service_url", text)
	d.ServiceURL = u.String()
	if err == nil && u.Target != "/" {
		return badDestination(".service_url", "must have no path or query")
	}
	return err
}

func (p urlPolicy) parseServer(field, text string) (resolver.URL, error) {
	checked, err := p.parseURL("destination"+field, text)
	if err != nil {
		return resolver.URL{}, err
	}
	return resolver.ParseURL(checked, true)
}
