package queues

import (
	"fmt"
	"net/http"
	"strings"

	"hooklane/internal/model"
)

// A result's Message is for the endpoint's owner, and never quotes the service.
// What the service said, the detail, goes in the Snippet.

func accepted(receipt string) model.Result {
	return model.Result{StatusCode: http.StatusOK, Snippet: receipt}
}

func refused(status int, advice, detail string) model.Result {
	return model.Result{StatusCode: status, Message: advice, Snippet: detail}
}

func throttled(detail string) model.Result {
	return refused(http.StatusTooManyRequests,
		"the queue is throttled: raise its quota, or set the endpoint's rate_limit", detail)
}

// unfit ends a delivery whose message the queue would refuse every time.
func unfit(why, detail string) model.Result {
	return model.Result{Fault: model.FaultUnfit, Message: why, Snippet: detail}
}

const makeSmaller = "have the endpoint take thin payloads or fewer fields, and replay"

func tooLarge(service string, size, limit int) model.Result {
	return unfit(fmt.Sprintf("the message has %d bytes, and %s takes at most %d: %s", size, service, limit, makeSmaller), "")
}

// redact takes secrets out of what a service said. AWS repeats the session token when it doubts a signature.
func redact(detail string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			detail = strings.ReplaceAll(detail, secret, "********")
		}
	}
	return detail
}
