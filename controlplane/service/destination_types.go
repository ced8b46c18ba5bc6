package service

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hooklane/internal/model"
	"hooklane/resolver"
)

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
		return badDestination(".tls", "must be true; plain text needs the operator's --allow-http")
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
