package queues

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"hooklane/dataplane/sign"
	"hooklane/internal/model"
)

// maxSQSBytes counts the body, and each attribute's name, type and value. A queue may allow less.
const maxSQSBytes = 1 << 20

var groupIDPattern = regexp.MustCompile(`^[!-~]{1,128}$`)

var sendMessageBatch = awsAction{"AmazonSQS.SendMessageBatch", "application/x-amz-json-1.0", sqsVerdicts}

// sqsVerdicts finds each entry's message by its id, which is its index.
func sqsVerdicts(response gjson.Result, messages []*message) error {
	verdicts := map[string]model.Result{}
	for _, entry := range response.Get("Successful").Array() {
		if id := entry.Get("MessageId").Str; id != "" {
			verdicts[entry.Get("Id").Str] = accepted("MessageId " + id)
		}
	}
	for _, entry := range response.Get("Failed").Array() {
		status, code := http.StatusInternalServerError, entry.Get("Code").Str
		if entry.Get("SenderFault").Bool() {
			status = http.StatusBadRequest
		}
		verdicts[entry.Get("Id").Str] = awsRefusal(status, code, code+": "+entry.Get("Message").Str)
	}
	for i, m := range messages {
		verdict, found := verdicts[strconv.Itoa(i)]
		if !found {
			return errMalformed
		}
		m.verdict = &verdict
	}
	return nil
}

type sqs struct {
	awsService
	queueURL string
}

type sqsRequest struct {
	QueueURL string `json:"QueueUrl"`
	Entries  []sqsEntry
}

type sqsEntry struct {
	ID            string                  `json:"Id"`
	Body          string                  `json:"MessageBody"`
	Attributes    map[string]sqsAttribute `json:"MessageAttributes"`
	Group         string                  `json:"MessageGroupId,omitempty"`
	Deduplication string                  `json:"MessageDeduplicationId,omitempty"`
}

type sqsAttribute struct{ DataType, StringValue string }

func (sqs) prepare(m *message, signer *sign.Signer) model.Result {
	if why := unfitForSQS(string(m.Body)); why != "" {
		return unfit("the body "+why+", which SQS does not take", "")
	}
	m.sign(signer)
	size := len(m.Body)
	for _, h := range m.headers {
		if why := unfitForSQS(h.value); why != "" {
			return unfit("the attribute "+h.name+" "+why+", which SQS does not take", "")
		}
		size += len(h.name) + len("String") + len(h.value)
	}
	if size > maxSQSBytes {
		return tooLarge("SQS", size, maxSQSBytes)
	}
	return model.Result{}
}

func (q sqs) put(b *batch) {
	request := sqsRequest{QueueURL: q.queueURL}
	for i, m := range b.messages {
		entry := sqsEntry{ID: strconv.Itoa(i), Body: string(m.Body), Attributes: map[string]sqsAttribute{}}
		for _, h := range m.headers {
			entry.Attributes[h.name] = sqsAttribute{"String", h.value}
		}
		if strings.HasSuffix(q.queueURL, ".fifo") {
			entry.Group, entry.Deduplication = cmp.Or(m.Key, m.EventID), m.runID()
			if !groupIDPattern.MatchString(entry.Group) {
				entry.Group = digest(entry.Group)
			}
		}
		request.Entries = append(request.Entries, entry)
	}
	b.finish(q.call(b, sendMessageBatch, request))
}

// runID is the same for a delivery's retries, which a FIFO queue should drop, but not for a resend or a replay.
func (m *message) runID() string {
	id := model.DeliveryID(m.Tenant, m.EventID, m.Endpoint)
	if m.Origin == model.OriginEvent {
		return id
	}
	return fmt.Sprintf("%s-%d", id, m.Made)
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
