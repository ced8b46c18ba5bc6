package queues

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/tidwall/gjson"

	"hooklane/dataplane/egress"
	"hooklane/internal/model"
	"hooklane/resolver"
)

const maxBodyBytes = 64 << 10

var awsProtocol = protocol{name: "AWS", alpn: "http/1.1", hangUpAdvice: "the destination's address"}

// awsService calls one of the services that speak JSON over HTTP.
type awsService struct {
	server       resolver.URL
	name, region string // as they are signed
	credentials  aws.Credentials
	signer       *v4.Signer
}

func newAWS(d *model.Destination, server resolver.URL, name string) awsService {
	c := d.Credentials
	server.Target = "/"
	credentials := aws.Credentials{AccessKeyID: c.ID, SecretAccessKey: c.Secret, SessionToken: c.SessionToken}
	return awsService{server, name, d.Region, credentials, v4.NewSigner()}
}

// Both services take ten messages in a call.
func (awsService) batching() batching { return batching{maxMessages: 10} }

// awsAction is a call, and how to read its response.
type awsAction struct {
	target, contentType string
	// readVerdicts gives each message its verdict, since a call answers 200 even if its entries failed.
	readVerdicts func(success gjson.Result, messages []*message) error
}

func (s awsService) call(b *batch, action awsAction, input any) model.Result {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(input) // the inputs hold only text
	bodyHash := digest(body.Bytes())

	return b.exchangeWith(s.server, awsProtocol, func(c *queueConn) (r model.Result, err error) {
		req, err := http.NewRequest(http.MethodPost, s.server.String(), bytes.NewReader(body.Bytes()))
		if err != nil {
			return r, err
		}
		req.Header.Set("Content-Type", action.contentType)
		req.Header.Set("X-Amz-Target", action.target)
		req.Header.Set("User-Agent", b.sender.userAgent)
		if err := s.signer.SignHTTP(b.ctx, s.credentials, req, bodyHash, s.name, s.region, time.Now()); err != nil {
			return r, err
		}
		from := bufio.NewReader(c)
		resp, err := egress.RoundTrip(c, from, req) //nolint:bodyclose // Close would read an endless body to its end
		if err != nil {
			return r, err
		}
		response, err := io.ReadAll(io.LimitReader(resp.Body, maxBodyBytes))
		c.mustClose = resp.Close || len(response) == maxBodyBytes || from.Buffered() > 0
		switch {
		case err != nil:
			return r, err
		case resp.StatusCode/100 == 2:
			return accepted(""), action.readVerdicts(gjson.ParseBytes(response), b.messages)
		}
		r = awsFailure(resp, string(response))
		r.Snippet = redact(r.Snippet, s.credentials.SessionToken, s.credentials.SecretAccessKey, s.credentials.AccessKeyID)
		if r.StatusCode == http.StatusTooManyRequests || r.StatusCode == http.StatusServiceUnavailable {
			r.RetryAfter = egress.RetryAfter(resp.Header, time.Now())
		}
		return r, nil
	})
}

func awsFailure(resp *http.Response, response string) model.Result {
	kind := cmp.Or(gjson.Get(response, "__type").Str, resp.Header.Get("X-Amzn-Errortype"))
	if kind == "" { // not from the service itself
		return awsRefusal(resp.StatusCode, "", response)
	}
	code, _, _ := strings.Cut(kind[strings.IndexByte(kind, '#')+1:], ":")
	message := cmp.Or(gjson.Get(response, "message").Str, gjson.Get(response, "Message").Str)
	return awsRefusal(resp.StatusCode, code, code+": "+message)
}

// awsRefusal reads an error's code, since AWS answers 400 for most causes, and for throttling too.
func awsRefusal(status int, code, detail string) model.Result {
	code = strings.TrimSuffix(code, "Exception")
	is := func(codes ...string) bool { return slices.Contains(codes, code) }
	switch {
	case status == http.StatusTooManyRequests, strings.Contains(code, "Throttl"),
		is("TooManyRequests", "RequestLimitExceeded", "LimitExceeded", "OverLimit", "SlowDown"):
		return throttled(detail)
	case status == http.StatusRequestEntityTooLarge,
		is("InvalidParameterValue") && strings.Contains(detail, "must be shorter than"),
		is("BatchRequestTooLong", "AWS.SimpleQueueService.BatchRequestTooLong"),
		is("Validation") && strings.Contains(detail, "Total size"):
		return unfit("the message is larger than the queue allows: raise its maximum size, or "+makeSmaller, detail)
	case is("InvalidMessageContents", "MalformedDetail"):
		return unfit("the queue does not take what the message holds", detail)
	case is("UnrecognizedClient", "InvalidClientTokenId", "InvalidSignature", "SignatureDoesNotMatch",
		"IncompleteSignature", "InvalidSecurity", "ExpiredToken"):
		return refused(http.StatusUnauthorized, "AWS refused the credentials: check the access key, "+
			"its secret and the region, and that a session token has not expired", detail)
	case is("AccessDenied", "KmsAccessDenied", "NotAuthorizedForSource", "NotAuthorizedForDetailType"):
		return refused(http.StatusForbidden, "the credentials may not send there: "+
			"allow sqs:SendMessage or events:PutEvents, and the use of the queue's KMS key", detail)
	case is("QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue", "ResourceNotFound"):
		return refused(http.StatusNotFound, "the queue or bus does not exist: check its name, account and region", detail)
	}
	return refused(status, "AWS did not take the message", detail)
}
