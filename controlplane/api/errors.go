package api

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/validation"

	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
)

// problem is the body of every answer that is an error.
type problem struct {
	Fault             fault `json:"error"`
	status            int
	retryAfterSeconds int
}

type fault struct {
	Code      service.Code    `json:"code" example:"url_invalid"`
	Message   string          `json:"message"`
	Details   service.Details `json:"details"`
	Timestamp time.Time       `json:"timestamp"`
}

var errBodyCutShort = service.NewError(service.KindInvalid, service.CodeBodyIncomplete, "the body was cut short")

func (p *problem) Error() string { return p.Fault.Message }

// GetStatus implements huma.StatusError.
func (p *problem) GetStatus() int { return p.status }

func newProblem(status int, code service.Code, message string) *problem {
	now := time.Now().UTC().Truncate(time.Millisecond)
	return &problem{status: status, Fault: fault{Code: code, Message: message, Timestamp: now}}
}

func bodyTimedOut() *problem {
	return newProblem(http.StatusRequestTimeout, service.CodeBodyIncomplete, "the body did not arrive in time")
}

func (s *Server) problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	e := s.shared.Service.Explain(err)
	p := newProblem(frontend.Status(e), e.Code, e.Message)
	p.Fault.Details, p.retryAfterSeconds = e.Details, frontend.RetryAfterSeconds(e)
	return p
}

// beginProblem counts a problem, and sets the headers that go with it.
func (s *Server) beginProblem(p *problem, setHeader func(name, value string)) {
	s.shared.CountError(p.Fault.Code)
	setHeader("Content-Type", jsonType)
	if p.status == http.StatusUnauthorized {
		setHeader("WWW-Authenticate", "Bearer")
	}
	if p.retryAfterSeconds > 0 {
		setHeader("Retry-After", strconv.Itoa(p.retryAfterSeconds))
	}
}

func (s *Server) writeError(w http.ResponseWriter, err error) {
	p := s.problemOf(err)
	s.beginProblem(p, w.Header().Set)
	writeJSON(w, p.status, p)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_ = marshal(w, body) // fails only if the caller has gone
}

// reshapeError is a huma.Transformer that gives huma's own errors the shape of a problem.
func (s *Server) reshapeError(ctx huma.Context, _ string, body any) (any, error) {
	if e, ok := body.(*huma.ErrorModel); ok {
		switch {
		case e.Status == http.StatusRequestEntityTooLarge:
			message := fmt.Sprintf("the body may have at most %d bytes", ctx.Operation().MaxBodyBytes)
			body = newProblem(e.Status, service.CodeBodyTooLarge, message)
		case e.Status == http.StatusRequestTimeout:
			body = bodyTimedOut()
		case len(e.Errors) == 0 || e.Errors[0].Location == "":
			body = newProblem(e.Status, service.CodeInvalid, e.Detail)
		case e.Status == http.StatusBadRequest && !strings.Contains(e.Errors[0].Location, "."):
			body = newProblem(e.Status, "json_invalid", "the body is not valid JSON: "+e.Errors[0].Message)
		default:
			body = s.problemOf(validationError(e.Errors[0]))
		}
	}
	if p, ok := body.(*problem); ok {
		s.beginProblem(p, ctx.SetHeader)
	}
	return body, nil
}

// validationError rewords one of huma's findings. It leaves out the value that huma quotes, which may be a secret.
func validationError(detail *huma.ErrorDetail) *service.Error {
	_, field, _ := strings.Cut(detail.Location, ".")
	switch {
	case field == "":
		return service.NewError(service.KindInvalid, service.CodeInvalid, "body: "+detail.Message)
	case detail.Message == "unknown query parameter":
		return service.Invalid(service.CodeFieldUnknown, field, "is not a query parameter of this route")
	case detail.Message == validation.MsgUnexpectedProperty:
		return service.Invalid(service.CodeFieldUnknown, field, "is not a field that this call takes")
	case detail.Message == validation.MsgExpectedString && (field == "timeout" || strings.HasPrefix(field, "retry.")):
		return service.Invalid(service.CodeInvalid, field, `must be a string with a unit, such as "15s"`)
	}
	return service.Invalid(service.CodeInvalid, field, "is not valid: "+detail.Message)
}
