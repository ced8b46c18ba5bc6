package awstest

import (
	"strings"
	"testing"
	"time"
)

// Queue makes an SQS queue and returns its URL. A name that ends in .fifo makes a FIFO queue.
func (s *Server) Queue(t testing.TB, name string) string {
	t.Helper()
	attributes := map[string]string{}
	if strings.HasSuffix(name, ".fifo") {
		attributes["FifoQueue"] = "true"
	}
	var made struct{ QueueURL string }
	s.Call(t, SQS, "CreateQueue", map[string]any{"QueueName": name, "Attributes": attributes}, &made)
	return made.QueueURL
}

// Message is one that a queue held.
type Message struct {
	Body              string
	Attributes        map[string]string // of the system, such as MessageGroupId
	MessageAttributes map[string]struct{ StringValue string }
	ReceiptHandle     string
}

// Take receives and deletes the next n messages of a queue, waiting for them if it must.
func (s *Server) Take(t testing.TB, queueURL string, n int) (taken []Message) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); len(taken) < n; {
		if time.Now().After(deadline) {
			t.Fatalf("the queue gave %d messages, want %d", len(taken), n)
		}
		var got struct{ Messages []Message }
		s.Call(t, SQS, "ReceiveMessage", map[string]any{
			"QueueUrl": queueURL, "MaxNumberOfMessages": min(10, n-len(taken)), "WaitTimeSeconds": 1,
			"AttributeNames": []string{"All"}, "MessageAttributeNames": []string{"All"},
		}, &got)
		for _, m := range got.Messages {
			s.Call(t, SQS, "DeleteMessage", map[string]string{"QueueUrl": queueURL, "ReceiptHandle": m.ReceiptHandle}, nil)
		}
		taken = append(taken, got.Messages...)
	}
	return taken
}

// Headers returns the message's own attributes.
func (m Message) Headers() map[string]string {
	headers := map[string]string{}
	for name, attribute := range m.MessageAttributes {
		headers[name] = attribute.StringValue
	}
	return headers
}
