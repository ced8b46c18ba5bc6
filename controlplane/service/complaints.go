package service

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/validation"
)

func (s *Server) reshapeError(ctx huma.Context, _ string, body any) (any, error) {
	if e, ok := body.(*huma.ErrorModel); ok {
		body = translate(e)
		if e.Status == http.StatusRequestEntityTooLarge {
			body = refuse(e.Status, "body_too_large", fmt.Sprintf("the body may have at most %d bytes", ctx.Operation().MaxBodyBytes))
		}
	}
	if p, ok := body.(*problem); ok {
		s.announce(p, ctx.SetHeader)
	}
	return body, nil
}

// translate rewords the first of huma's complaints. It leaves out the values
// that huma quotes, which may be secrets.
func translate(e *huma.ErrorModel) *problem {
	switch {
	case e.Status == http.StatusRequestTimeout:
		return refuse(e.Status, "body_incomplete", "the body did not arrive in time")
	case len(e.Errors) == 0 || e.Errors[0].Location == "":
		return refuse(e.Status, codeInvalid, e.Detail)
	}
	complaint := e.Errors[0].Message
	_, field, _ := strings.Cut(e.Errors[0].Location, ".")
	switch {
	case e.Status == http.StatusBadRequest && field == "":
		return refuse(e.Status, "json_invalid", "the body is not valid JSON: "+complaint)
	case field == "":
		return refuse(http.StatusBadRequest, codeInvalid, "body: "+complaint)
	case complaint == "unknown query parameter":
		return invalid("field_unknown", field, "is not a query parameter of this route")
	case complaint == validation.MsgUnexpectedProperty:
		return invalid("field_unknown", field, "is not a field that this call takes")
	case complaint == validation.MsgExpectedString && (field == "timeout" || strings.HasPrefix(field, "retry.")):
		return invalidf(field, `must be a string with a unit, such as "15s"`)
	}
	return invalidf(field, "is not valid: %s", complaint)
}
