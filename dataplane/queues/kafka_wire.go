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

func produceRequest(topic string, byPartition map[int32][]*message, timeout time.Duration) *kmsg.ProduceRequest {
	var partitions []kmsg.ProduceRequestTopicPartition
	for partition, messages := range byPartition {
		partitions = append(partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: recordBatch(messages)})
	}
	return &kmsg.ProduceRequest{
		Version: produceVersion, Acks: -1, TimeoutMillis: int32(timeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: partitions}},
	}
}

// recordBatch returns a batch with a record for each message. kmsg leaves the lengths and the checksum to its caller.
//
//	+--------+--------+--------------+-------+-----+-----+---------+
//	| offset | length | leader epoch | magic | CRC | ... | records |
//	|   8    |   4    |      4       |   1   |  4  |     |         |
//	+--------+--------+--------------+-------+-----+-----+---------+
func recordBatch(messages []*message) []byte {
	const lengthEnd, crcEnd = 12, 21
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(messages)), LastOffsetDelta: int32(len(messages) - 1),
	}).AppendTo(nil)
	var encoded []byte
	for i, m := range messages {
		record := kmsg.Record{OffsetDelta: int32(i), Key: m.recordKey(), Value: m.Body}
		if m.Body == nil {
			record.Value = []byte{} // not a tombstone
		}
		for _, h := range m.headers {
			record.Headers = append(record.Headers, kmsg.Header{Key: h.name, Value: []byte(h.value)})
		}
		encoded = record.AppendTo(encoded[:0])
		fields := encoded[1:] // without its length, which is zero
		batch = append(binary.AppendVarint(batch, int64(len(fields))), fields...)
	}
	binary.BigEndian.PutUint32(batch[lengthEnd-4:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[crcEnd-4:], crc32.Checksum(batch[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}
