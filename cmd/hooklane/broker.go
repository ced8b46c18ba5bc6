package main

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"time"

	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
)

// brokerFlags say how any command reaches the topics.
type brokerFlags struct {
	Brokers     []settings.Broker `placeholder:"HOST:PORT" help:"Redpanda or Kafka brokers. Without them, serve keeps topics in the data dir."`
	TopicPrefix string            `default:"hooklane." help:"Starts the name of every topic and consumer group, so that installations can share brokers."`

	BrokerTLS      bool   `name:"broker-tls" help:"Speak TLS to the brokers. Any of the three files below turns it on too."`
	BrokerCAFile   string `name:"broker-ca-file" placeholder:"FILE" help:"PEM certificates that the brokers' are checked against, in place of the system's."`
	BrokerCertFile string `name:"broker-cert-file" placeholder:"FILE" help:"A PEM client certificate, for mutual TLS. It is read for each connection, so it can be renewed in place."`
	BrokerKeyFile  string `name:"broker-key-file" placeholder:"FILE" help:"The client certificate's PEM key, not encrypted. By default it is in the certificate's file."`

	Login loginFlags `embed:""`
}

var topicPrefixPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{0,200}$`)

func (f brokerFlags) usesTLS() bool {
	return f.BrokerTLS || f.BrokerCAFile != "" || f.BrokerCertFile != "" || f.Login.BrokerSASL == saslMSK
}

func (f brokerFlags) check() error {
	switch {
	case !topicPrefixPattern.MatchString(f.TopicPrefix):
		return errors.New("--topic-prefix may hold up to 200 letters, digits, dots, hyphens and underscores")
	case f.BrokerKeyFile != "" && f.BrokerCertFile == "":
		return errors.New("--broker-key-file needs --broker-cert-file")
	case len(f.Brokers) == 0 && (f.usesTLS() || f.Login.usesSASL()):
		return errors.New("--brokers is not set, though TLS or SASL for brokers is")
	}
	return f.Login.check()
}

// open fills in config's brokers, TLS and SASL, and connects.
func (f brokerFlags) open(ctx context.Context, config kafka.Config) (_ *kafka.Stream, err error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	for _, broker := range f.Brokers {
		config.Brokers = append(config.Brokers, string(broker))
	}
	if f.usesTLS() {
		if config.TLS, err = (tlsFiles{"--broker", f.BrokerCAFile, f.BrokerCertFile, f.BrokerKeyFile}).config(); err != nil {
			return nil, err
		}
	}
	if config.SASL, err = f.Login.sasl(ctx); err != nil {
		return nil, err
	}
	if how := f.Login.BrokerSASL; (how == saslPlain || how == saslOAuth) && !f.usesTLS() && config.Logger != nil {
		config.Logger.Warn("--broker-sasl " + how + " without --broker-tls sends the password or the token unencrypted")
	}
	return kafka.Open(ctx, config)
}

const maxReplicationFactor = 9

// openBrokers waits for the brokers, and returns the topics to keep on them, but for retries.
func (r *roles) openBrokers(ctx context.Context) (*kafka.Stream, []stream.Topic, error) {
	f, maxEventBytes := r.flags.Stream, int(r.flags.MaxEventBytes)
	config := kafka.Config{
		Wait: true, Replicas: f.ReplicationFactor, Compression: f.Compression, Rack: cmp.Or(f.BrokerRack, string(f.Region)),
		SessionTimeout: time.Duration(f.SessionTimeout), Metrics: r.metrics, Logger: r.log,
	}
	if r.flags.runs(roleNode) {
		config.MembersDir = r.dir.Path(membersDir)
	}
	topics := r.names.Topics(f.Partitions, maxEventBytes)
	for i, topic := range topics {
		config.MaxRecordBytes = max(config.MaxRecordBytes, topic.MaxRecordBytes)
		if topic.Name == r.names.Deliveries {
			topics[i].MinRetention = time.Duration(r.flags.Node.RetryWindow)
		}
	}
	brokers, err := f.open(ctx, config)
	return brokers, topics, err
}
