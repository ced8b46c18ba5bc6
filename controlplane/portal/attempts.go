package portal

import (
	"time"

	"hooklane/controlplane/service"
)

// holds says why an endpoint's deliveries wait. Each text goes on from "held".
var holds = map[service.Hold]string{
	service.HeldByPause:    "until the endpoint is resumed",
	service.HeldBySending:  "while we have paused all sending",
	service.HeldByRegion:   "until we can send from your region again",
	service.HeldByFailures: "until the endpoint answers again",
}

// attemptRow is an attempt, with what its endpoint adds.
type attemptRow struct {
	*service.Attempt
	Request *service.SentRequest // nil for a queue, and if nothing was sent
	Held    string               // from holds
	// Overtaken says that the next try is no longer to come: it has been made, or the delivery has ended.
	Overtaken bool
}

// attemptRows takes attempts newest first. endpointOf returns zero for an endpoint that has been deleted.
func attemptRows(attempts []*service.Attempt, endpointOf func(id string) service.Endpoint) (rows []attemptRow) {
	seen := map[string]bool{}
	for _, a := range attempts {
		e := endpointOf(a.EndpointID)
		rows = append(rows, attemptRow{a, e.RequestOf(a), holds[e.HeldBy], seen[a.DeliveryID] || !e.Status.Collects()})
		seen[a.DeliveryID] = true
	}
	return rows
}

func isPast(t time.Time) bool { return t.Before(time.Now()) }

// resentMessage returns the key in doneMessages that tells the truth about a resend.
func resentMessage(heldBy *service.Hold) string {
	if heldBy == nil {
		return "resent"
	}
	return "resent_" + string(*heldBy)
}
