package rpc

import (
	"cmp"
	"errors"
	"strings"

	"connectrpc.com/connect"

	"hooklane/controlplane/frontend"
	pb "hooklane/controlplane/rpc/hooklane/v1"
	"hooklane/controlplane/service"
)

// A status travels in a trailer, and many clients accept only 8 KiB of trailers.
const (
	maxEventFaults  = 10
	maxMessageBytes = 512 // it is sent twice, and escaped
	maxTextBytes    = 256
	maxFieldBytes   = 64
)

// statuses holds the status of each kind of error, and statusesByCode the exceptions.
var (
	statuses = map[service.Kind]connect.Code{
		service.KindInternal:        connect.CodeInternal,
		service.KindInvalid:         connect.CodeInvalidArgument,
		service.KindUnauthenticated: connect.CodeUnauthenticated,
		service.KindForbidden:       connect.CodePermissionDenied,
		service.KindNotFound:        connect.CodeNotFound,
		service.KindConflict:        connect.CodeFailedPrecondition,
		service.KindGone:            connect.CodeFailedPrecondition,
		service.KindTooLarge:        connect.CodeResourceExhausted,
		service.KindRateLimited:     connect.CodeResourceExhausted,
		service.KindTurnedOff:       connect.CodeUnimplemented,
		service.KindUnavailable:     connect.CodeUnavailable,
	}
	statusesByCode = map[service.Code]connect.Code{
		service.CodePingFailed:           connect.CodeFailedPrecondition,
		service.CodeExternalIDTaken:      connect.CodeAlreadyExists,
		service.CodeIdempotencyKeyInUse:  connect.CodeAborted,
		service.CodeEndpointLimitReached: connect.CodeResourceExhausted,
	}
)

func invalid(field, problem string) error {
	return service.Invalid(service.CodeInvalid, field, problem)
}

// refuse returns an error of the protocol itself, which is not counted as a request.
func refuse(status connect.Code, code service.Code, field, message string) error {
	return withDetail(status, message, &pb.Error{Code: string(code), Field: field})
}

// statusError converts an error of the service.
func statusError(e *service.Error) error {
	detail := &pb.Error{
		Code: string(e.Code), Field: e.Field, Ping: attemptMessage(e.Ping), Limit: string(e.Limit),
		EndpointStatus: string(e.EndpointStatus), NeededAction: string(e.NeededAction),
		RetryAfterSeconds: int32(frontend.RetryAfterSeconds(e)),
	}
	for _, f := range e.Events[:min(len(e.Events), maxEventFaults)] {
		detail.Events = append(detail.Events, &pb.EventFault{
			Index: new(int32(f.Index)), Code: string(f.Code),
			Field: clip(f.Field, maxFieldBytes), Message: clip(f.Message, maxTextBytes),
		})
	}
	if p := detail.Ping; p != nil {
		for _, text := range []*string{&p.Message, &p.ResponseSnippet, &p.Location} {
			*text = clip(*text, maxTextBytes)
		}
	}
	return withDetail(cmp.Or(statusesByCode[e.Code], statuses[e.Kind]), e.Message, detail)
}

func withDetail(status connect.Code, message string, detail *pb.Error) error {
	detail.Field = clip(detail.Field, maxFieldBytes)
	refusal := connect.NewError(status, errors.New(clip(message, maxMessageBytes)))
	if packed, err := connect.NewErrorDetail(detail); err == nil {
		refusal.AddDetail(packed)
	}
	return refusal
}

func clip(text string, maxBytes int) string {
	if len(text) > maxBytes {
		return strings.ToValidUTF8(text[:maxBytes], "") + "…"
	}
	return text
}
