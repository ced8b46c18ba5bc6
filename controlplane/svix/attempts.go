package svix

import (
	"cmp"
	"net/http"
	"time"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// The statuses of an attempt or a delivery, by Svix's numbers.
const (
	statusSuccess = iota
	statusPending
	statusFail
	statusSending
	statusCanceled
)

var statusTexts = [...]string{"success", "pending", "fail", "sending", "canceled"}

type statusOut struct {
	Status int    `json:"status"`
	Text   string `json:"statusText"`
}

func showStatus(status int) statusOut { return statusOut{status, statusTexts[status]} }

func (q *query) status() *int {
	return q.number("status", statusSuccess, statusPending, statusFail, statusSending, statusCanceled)
}

// deliveryStatus shows a cancelled delivery as failed to a caller that has not asked for more, since older SDKs
// cannot decode that status.
func deliveryStatus(d service.Delivery, expanded bool) int {
	switch {
	case d.Status == model.DeliveryDelivered:
		return statusSuccess
	case d.Status == model.DeliveryPending && d.AttemptCount == 0:
		return statusPending
	case d.Status == model.DeliveryPending:
		return statusSending
	case d.Status == model.DeliveryCancelled && expanded:
		return statusCanceled
	default:
		return statusFail
	}
}

// deliveryStatuses holds the statuses that deliveryStatus may show as each of Svix's.
var deliveryStatuses = [...][]model.DeliveryStatus{
	statusSuccess:  {model.DeliveryDelivered},
	statusPending:  {model.DeliveryPending},
	statusFail:     {model.DeliveryFailed, model.DeliveryCancelled},
	statusSending:  {model.DeliveryPending},
	statusCanceled: {model.DeliveryCancelled},
}

// The reasons for an attempt.
const triggerScheduled, triggerManual = 0, 1

type attemptOut struct {
	ID         string `json:"id"`
	MessageID  string `json:"msgId"`
	EndpointID string `json:"endpointId"`
	URL        string `json:"url"`
	statusOut
	Trigger    int         `json:"triggerType"`
	Response   string      `json:"response"`
	StatusCode int64       `json:"responseStatusCode"`
	DurationMS int64       `json:"responseDurationMs"`
	Timestamp  time.Time   `json:"timestamp"`
	Message    *messageOut `json:"msg,omitzero"`
}

func showAttempt(a service.MessageAttempt, withContent bool) attemptOut {
	out := attemptOut{
		ID: attemptIDs.show(a.ID), MessageID: a.EventID, EndpointID: endpointID(a.To), URL: urlOf(a.To),
		statusOut: showStatus(statusSuccess), Trigger: triggerScheduled, Response: "{}",
		StatusCode: valueOf(a.StatusCode), DurationMS: a.DurationMS, Timestamp: a.StartedAt,
	}
	if a.Failed() {
		out.statusOut = showStatus(statusFail)
	}
	if a.Trigger == model.TriggerResend || a.Trigger == model.TriggerReplay {
		out.Trigger = triggerManual
	}
	if withContent {
		out.Response = valueOf(a.ResponseSnippet)
	}
	if out.Response == "" && a.StatusCode == nil {
		out.Response = cmp.Or(valueOf(a.Attempt.Message), string(valueOf(a.Error)))
	}
	if a.Message != nil {
		out.Message = new(showMessage(*a.Message, withContent))
	}
	return out
}

// listAttempts serves each list of attempts: of an endpoint, of a message, or of both.
func listAttempts(x *exchange) error {
	const classWidth = 100
	q := x.query()
	p, messages := q.history()
	status, class := q.status(), q.number("status_code_class", 0, 100, 200, 300, 400, 500)
	selected := service.AttemptQuery{
		MessageQuery: messages, Message: x.r.PathValue("message"), WithMessages: q.flag("with_msg", false),
		Endpoint: cmp.Or(x.endpoint(), endpointIDs.parse(q.values.Get("endpoint_id"))),
	}
	if q.err != nil {
		return q.err
	}
	if status != nil {
		selected.Succeeded = new(*status == statusSuccess)
	}
	hasEnded := status == nil || *status == statusSuccess || *status == statusFail // as every attempt in the history has
	selected.Keep = func(a *service.Attempt) bool {
		return hasEnded && (class == nil || int(valueOf(a.StatusCode))/classWidth == *class/classWidth)
	}
	found, err := x.service.Messages.Attempts(x.ctx, x.by, x.app, selected)
	found.Done = found.Done || !hasEnded
	show := func(a service.MessageAttempt) attemptOut { return showAttempt(a, messages.WithBodies) }
	return answer(x, http.StatusOK, showList(p, found, show), err)
}

func getAttempt(x *exchange) error {
	id := attemptIDs.parse(x.r.PathValue("attempt"))
	selected := service.AttemptQuery{Message: x.r.PathValue("message"), Keep: func(a *service.Attempt) bool { return a.ID == id }}
	selected.Limit = 1
	found, err := x.service.Messages.Attempts(x.ctx, x.by, x.app, selected)
	if len(found.Rows) == 0 {
		return cmp.Or[error](err, &problem{http.StatusNotFound, "not_found", "the message has no such attempt"})
	}
	return answer(x, http.StatusOK, showAttempt(found.Rows[0], true), nil)
}

func expungeAttempt(x *exchange) error {
	id, err := x.messageID()
	if err != nil {
		return err
	}
	return x.noContent(x.service.History.EraseResponse(x.ctx, x.by, id, attemptIDs.parse(x.r.PathValue("attempt"))))
}

type attemptedMessageOut struct {
	messageOut
	statusOut
	NextAttempt *time.Time `json:"nextAttempt,omitzero"`
}

func listAttemptedMessages(x *exchange) error {
	q := x.query()
	p, messages := q.history()
	status, expanded := q.status(), q.flag("expanded_statuses", false)
	if q.err != nil {
		return q.err
	}
	selected := service.DeliveryQuery{MessageQuery: messages, Endpoint: x.endpoint()}
	if status != nil {
		expanded = expanded || *status == statusCanceled
		selected.Statuses = deliveryStatuses[*status]
		selected.Keep = func(d service.Delivery) bool { return deliveryStatus(d, expanded) == *status }
	}
	found, err := x.service.Messages.SentTo(x.ctx, x.by, selected)
	return answer(x, http.StatusOK, showList(p, found, func(d service.MessageDelivery) attemptedMessageOut {
		status := showStatus(deliveryStatus(d.Delivery, expanded))
		return attemptedMessageOut{showMessage(*d.Message, messages.WithBodies), status, d.NextAttemptAt}
	}), err)
}

type destinationOut struct {
	endpointFields
	statusOut
	NextAttempt *time.Time `json:"nextAttempt"`
}

func listDestinations(x *exchange) error {
	q := x.query()
	p := q.pager(true)
	if q.err != nil {
		return q.err
	}
	found, err := x.service.Messages.Destinations(x.ctx, x.by, x.app, x.r.PathValue("message"), p.Scan)
	return answer(x, http.StatusOK, showList(p, found, func(d service.MessageDelivery) destinationOut {
		status := deliveryStatus(d.Delivery, false)
		if status == statusSending { // here Svix gives the status of the last attempt
			status = statusFail
		}
		return destinationOut{showEndpoint(d.To).endpointFields, showStatus(status), d.NextAttemptAt}
	}), err)
}
