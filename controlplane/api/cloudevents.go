package api

import (
	"net/http"
	"net/url"
	"strings"

	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
	"hooklane/internal/event"
	"hooklane/internal/jsonscan"
)

// attributePrefix starts the header of each attribute in CloudEvents' binary mode, as net/http spells it.
const attributePrefix = "Ce-"

// cloudEventAttributes returns nil unless a request is a CloudEvent in binary mode.
func cloudEventAttributes(r *http.Request) map[string]string {
	h := r.Header
	if h[attributePrefix+"Specversion"] == nil || event.IsStructured(h.Get("Content-Type")) {
		return nil
	}
	attributes := map[string]string{}
	for header, values := range h {
		if name, found := strings.CutPrefix(header, attributePrefix); found {
			attributes[strings.ToLower(name)] = unescape(values[0])
		}
	}
	return attributes
}

// unescape undoes the percent-encoding that the HTTP binding asks for. Several SDKs do not apply it, so a
// value that cannot have been encoded stays as it is.
func unescape(value string) string {
	if text, err := url.PathUnescape(value); err == nil {
		return text
	}
	return value
}

// structured returns the event in the form that the events topic stores. The copy counts toward the memory for bodies.
func structured(r *http.Request, b *frontend.Body, attributes map[string]string) ([]byte, error) {
	// A service may pass on the headers of the request that it is answering. Either guess would send someone wrong data.
	if event.LooksLikeEnvelope(b.Bytes) {
		return nil, service.NewError(service.KindInvalid, event.CodeInvalid, "the request has Ce- headers, and its body "+
			"is an event too, with its own type: leave out the headers, or send the CloudEvent in structured mode")
	}
	contentType := r.Header.Get("Content-Type")
	if contentType == "application/x-www-form-urlencoded" && jsonscan.Valid(string(b.Bytes)) { // as curl -d calls anything
		contentType = jsonType
	}
	value, err := event.Structured(attributes, contentType, b.Bytes)
	if err != nil {
		return nil, service.NewError(service.KindInvalid, event.CodeInvalid, err.Error())
	}
	return value, b.Reserve(r.Context(), cap(b.Bytes)+cap(value))
}
