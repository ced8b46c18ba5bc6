package queues

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

// maxSQSBytes counts the body, and each attribute's name, type and value. A queue may allow less.
const maxSQSBytes = 1 << 20

var groupIDPattern = regexp.MustCompile(`^[!-~]{1,128}$`)

var sendMessage = awsAction{"AmazonSQS.SendMessage", "application/x-amz-json-1.0", sqsReceipt}

func sqsReceipt(response gjson.Result) (model.Result, error) {
	if id := response.Get("MessageId").Str; id != "" {
		return accepted("MessageId " + id), nil
	}
	return model.Result{}, errMalformed
}

type sqs struct {
	awsService
	queueURL string
}

type sqsMessage struct {
	QueueURL      string                  `json:"QueueUrl"`
	Body          string                  `json:"MessageBody"`
	Attributes    map[string]sqsAttribute `json:"MessageAttributes"`
	Group         string                  `json:"MessageGroupId,omitempty"`
	Deduplication string                  `json:"MessageDeduplicationId,omitempty"`
}

type sqsAttribute struct{ DataType, StringValue string }

func (q sqs) put(a *queueAttempt) model.Result {
	m := sqsMessage{QueueURL: q.queueURL, Body: string(a.Body), Attributes: map[string]sqsAttribute{}}
	if why := unfitForSQS(m.Body); why != "" {
		return unfit("the body "+why+", which SQS does not take", "")
	}
	size := len(m.Body)
	for _, h := range a.headers() {
		if why := unfitForSQS(h.value); why != "" {
			return unfit("the attribute "+h.name+" "+why+", which SQS does not take", "")
		}
		m.Attributes[h.name] = sqsAttribute{"String", h.value}
		size += len(h.name) + len("String") + len(h.value)
	}
	if size > maxSQSBytes {
		return tooLarge("SQS", size, maxSQSBytes)
	}
	if strings.HasSuffix(q.queueURL, ".fifo") {
		m.Group, m.Deduplication = cmp.Or(a.Key, a.EventID), a.runID()
		if !groupIDPattern.MatchString(m.Group) {
			m.Group = digest(m.Group)
		}
	}
	return q.call(a, sendMessage, m)
}

// runID is the same for a delivery's retries, which a FIFO queue should drop, but not for a resend or a replay.
func (a *queueAttempt) runID() string {
	id := model.DeliveryID(a.Tenant, a.EventID, a.Endpoint)
	if a.Origin == model.OriginEvent {
		return id
	}
	return fmt.Sprintf("%s-%d", id, a.Made)
}

// unfitForSQS checks that a text has only characters that XML allows. SQS would refuse or replace others.
func unfitForSQS(text string) (why string) {
	switch {
	case text == "":
		return "is empty"
	case !utf8.ValidString(text):
		return "is not UTF-8 text"
	}
	for at, c := range text {
		if c < ' ' && c != '\t' && c != '\n' && c != '\r' || c == 0xFFFE || c == 0xFFFF {
			return fmt.Sprintf("has the character %U at byte %d", c, at)
		}
	}
	return ""
}
