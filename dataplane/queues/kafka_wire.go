package queues

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"hooklane/dataplane/conns"
)

// Every broker from Kafka 2.1 to 4 speaks these, so none is asked for its versions.
const (
	produceVersion       = 7
	metadataVersion      = 4
	saslHandshakeVersion = 1
)

// maxKafkaResponseBytes is ample for all but metadata, and keeps what kmsg may allocate for a response small.
const maxKafkaResponseBytes = 4 << 10

// kafkaRoundTrip returns the body of the response to a request.
func kafkaRoundTrip(c *queueConn, request kmsg.Request, limit uint32) ([]byte, error) {
	c.correlationID++
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("hooklane"))
	if _, err := c.Write(formatter.AppendRequest(nil, request, c.correlationID)); err != nil {
		return nil, err
	}
	var head struct {
		Size    uint32 // of what follows it
		Request int32
	}
	switch err := binary.Read(c, binary.BigEndian, &head); {
	case err != nil:
		return nil, err
	case head.Request != c.correlationID || head.Size < 4:
		return nil, errMalformed
	case head.Size > limit:
		return nil, conns.ErrOverrun
	}
	body := make([]byte, head.Size-4)
	_, err := io.ReadFull(c, body)
	return body, err
}

func kafkaCall(c *queueConn, request kmsg.Request, response kmsg.Response) error {
	body, err := kafkaRoundTrip(c, request, maxKafkaResponseBytes)
	if err == nil && response.ReadFrom(body) != nil {
		return errMalformed
	}
	return err
}

func produceRequest(topic string, partition int32, batch []byte, timeout time.Duration) *kmsg.ProduceRequest {
	partitions := []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}}
	return &kmsg.ProduceRequest{
		Version: produceVersion, Acks: -1, TimeoutMillis: int32(timeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: partitions}},
	}
}

// recordBatch returns a batch of one record. kmsg leaves the lengths and the checksum to its caller.
//
//	+--------+--------+--------------+-------+-----+-----+--------+
//	| offset | length | leader epoch | magic | CRC | ... | record |
//	|   8    |   4    |      4       |   1   |  4  |     |        |
//	+--------+--------+--------------+-------+-----+-----+--------+
func recordBatch(key, value []byte, headers []header) []byte {
	const lengthEnd, crcEnd = 12, 21
	record := kmsg.Record{Key: key, Value: value}
	if value == nil {
		record.Value = []byte{} // not a tombstone
	}
	for _, h := range headers {
		record.Headers = append(record.Headers, kmsg.Header{Key: h.name, Value: []byte(h.value)})
	}
	fields := record.AppendTo(nil)[1:] // without its length, which is zero
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: 1, Records: binary.AppendVarint(nil, int64(len(fields))),
	}).AppendTo(nil)
	batch = append(batch, fields...)
	binary.BigEndian.PutUint32(batch[lengthEnd-4:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[crcEnd-4:], crc32.Checksum(batch[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}
