// Package kafka keeps a stream on Kafka-protocol brokers, through franz-go.
//
// Produce is idempotent and waits for all in-sync replicas. Readers see only
// committed transactions. Groups use the classic protocol with cooperative
// rebalancing, and commit nothing by themselves. Once a stream is open, every
// call waits for brokers that are down.
//
// Limits: brokers delete by age whether or not a group has read a record. A
// reader that falls that far behind goes on from the oldest record left, logs an
// error, and counts what it missed in hooklane_stream_skipped_records_total.
package kafka
