package queues

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"connectrpc.com/connect"
	"golang.org/x/oauth2"
	"google.golang.org/protobuf/encoding/protowire"

	"hooklane/dataplane/sign"
	"hooklane/internal/model"
	"hooklane/resolver"
)

const (
	maxPublishBytes   = 10_000_000
	maxAttributeBytes = 1024

	publishMethod = "/google.pubsub.v1.Publisher/Publish"
)

// The fields of google.pubsub.v1 that are used.
const (
	requestTopic, requestMessages                      protowire.Number = 1, 2
	messageData, messageAttributes, messageOrderingKey protowire.Number = 1, 2, 5
	attributeName, attributeValue                      protowire.Number = 1, 2
	responseMessageIDs                                 protowire.Number = 1
)

var pubSubProtocol = protocol{name: "Pub/Sub, which is gRPC", alpn: "h2", hangUpAdvice: "the destination's service_url"}

type pubSub struct {
	server resolver.URL
	topic  string
	tokens oauth2.TokenSource
}

// Pub/Sub refuses a request whose messages have different ordering keys.
func (*pubSub) batching() batching { return batching{maxMessages: 100, oneKey: true} }

func (p *pubSub) prepare(m *message, signer *sign.Signer) model.Result {
	m.sign(signer)
	for _, h := range m.headers {
		if len(h.value) > maxAttributeBytes || !utf8.ValidString(h.value) {
			return unfit(fmt.Sprintf("the attribute %s is not UTF-8 text of at most %d bytes, as Pub/Sub demands",
				h.name, maxAttributeBytes), "")
		}
	}
	return model.Result{}
}

func (p *pubSub) put(b *batch) { b.finish(p.publish(b)) }

func (p *pubSub) requestOf(messages []*message) []byte {
	request := appendField(nil, requestTopic, p.topic)
	var fields, attribute []byte
	for _, m := range messages {
		fields = appendField(fields[:0], messageData, m.Body)
		for _, h := range m.headers {
			attribute = appendField(appendField(attribute[:0], attributeName, h.name), attributeValue, h.value)
			fields = appendField(fields, messageAttributes, attribute)
		}
		key := m.Key
		if !utf8.ValidString(key) {
			key = digest(key)
		}
		fields = appendField(fields, messageOrderingKey, key)
		request = appendField(request, requestMessages, fields)
	}
	return request
}

func (p *pubSub) publish(b *batch) model.Result {
	request := p.requestOf(b.messages)
	if len(request) > maxPublishBytes {
		return tooLarge("Pub/Sub", len(request), maxPublishBytes)
	}
	token, err := p.tokens.Token()
	if err != nil {
		return refused(http.StatusUnauthorized, "the service account's key cannot be read: set it again", "")
	}
	method := p.server
	method.Target = publishMethod
	return b.exchangeWith(p.server, pubSubProtocol, func(c *queueConn) (model.Result, error) {
		response, err := grpcCall(b.ctx, c, method, http.Header{
			"Authorization": {"Bearer " + token.AccessToken}, "User-Agent": {b.sender.userAgent},
			"X-Goog-Request-Params": {"topic=" + url.QueryEscape(p.topic)},
		}, request)
		switch {
		case err != nil:
			return model.Result{}, err
		case response.code != grpcOK:
			detail := fmt.Sprintf("gRPC status %d: %s", response.code, redact(response.text, token.AccessToken))
			return pubSubRefusal(response.code, detail), nil
		}
		return accepted(""), pubSubVerdicts(response.message, b.messages)
	})
}

func appendField[T string | []byte](dst []byte, field protowire.Number, value T) []byte {
	return append(protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.BytesType), uint64(len(value))), value...)
}

// pubSubVerdicts reads the messages' ids, which are in the order of the request.
func pubSubVerdicts(response []byte, messages []*message) error {
	for _, m := range messages {
		field, kind, tagBytes := protowire.ConsumeTag(response)
		if field != responseMessageIDs || kind != protowire.BytesType {
			return errMalformed
		}
		id, idBytes := protowire.ConsumeString(response[tagBytes:])
		if id == "" {
			return errMalformed
		}
		m.verdict, response = new(accepted("messageId "+id)), response[tagBytes+idBytes:]
	}
	return nil
}

func pubSubRefusal(code connect.Code, detail string) model.Result {
	switch code {
	case connect.CodeResourceExhausted:
		return throttled(detail)
	case connect.CodeUnauthenticated:
		return refused(http.StatusUnauthorized,
			"Google refused the service account's key: check that it has not been deleted or disabled", detail)
	case connect.CodePermissionDenied:
		return refused(http.StatusForbidden,
			"the service account may not publish there: give it the role roles/pubsub.publisher on the topic", detail)
	case connect.CodeNotFound:
		return refused(http.StatusNotFound, "the topic does not exist: check its name and project", detail)
	case connect.CodeUnavailable:
		return refused(http.StatusServiceUnavailable, "Pub/Sub is unavailable", detail)
	case connect.CodeInvalidArgument, connect.CodeFailedPrecondition:
		if strings.Contains(detail, "too large") {
			return unfit("the message is larger than Pub/Sub allows: "+makeSmaller, detail)
		}
		return refused(http.StatusBadRequest,
			"Pub/Sub did not take the message: check the topic's schema, KMS key and allowed regions", detail)
	}
	return refused(http.StatusInternalServerError, "Pub/Sub did not take the message", detail)
}
