package main

import (
	"context"
	"time"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
)

const maxReplicationFactor = 9

// openBrokers waits for the brokers, and returns the topics to keep on them.
func (r *roles) openBrokers(ctx context.Context) (*kafka.Stream, []stream.Topic, error) {
	f, maxEventBytes := r.flags.Stream, int(r.flags.MaxEventBytes)
	config := kafka.Config{
		Wait: true, Replicas: f.ReplicationFactor, Compression: f.Compression,
		SessionTimeout: time.Duration(f.SessionTimeout), Metrics: r.metrics, Logger: r.log,
	}
	topics := append(r.names.Topics(f.Partitions, maxEventBytes), r.names.RetriesTopic(f.Partitions, maxEventBytes))
	for i, topic := range topics {
		config.MaxRecordBytes = max(config.MaxRecordBytes, topic.MaxRecordBytes)
		if topic.Name == r.names.Deliveries {
			topics[i].MinRetention = time.Duration(r.flags.Node.RetryWindow)
		}
	}
	brokers, err := f.open(ctx, config)
	return brokers, topics, err
}
