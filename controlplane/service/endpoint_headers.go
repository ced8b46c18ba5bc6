package service

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"hooklane/internal/model"
)

const (
	// HeaderMask is shown in place of a header's value, which may be a credential. Sent back, it keeps the stored value.
	HeaderMask     = "********"
	maxHeaders     = 20
	maxHeaderBytes = 8 << 10
	defaultMethod  = "POST"
	// maxTargetBytes lets a ping's record, which carries the whole target, fit under any limit on events.
	maxTargetBytes = 48 << 10
)

func applyMethod(method Optional[string], t *model.Target) error {
	if !method.Given {
		return nil
	}
	t.Method = strings.ToUpper(strings.TrimSpace(method.Or(defaultMethod)))
	switch t.Method {
	case defaultMethod:
		t.Method = ""
	case "PUT", "PATCH": //nolint:usestdlibvars // the service does not import net/http
	default:
		return invalidf("method", "must be POST, PUT or PATCH")
	}
	return nil
}

func applyHeaders(given Optional[map[string]string], t *model.Target) error {
	if !given.Given {
		return nil
	}
	if len(given.Value) > maxHeaders {
		return Invalid("headers_invalid", "headers", fmt.Sprintf("must have at most %d items", maxHeaders))
	}
	var headers map[string]string
	size := 0
	for _, written := range slices.Sorted(maps.Keys(given.Value)) {
		name, value := strings.TrimSpace(written), trimHeaderValue(given.Value[written])
		refuse := func(problem string) error { return Invalid("headers_invalid", "headers", problem) }
		stored, isStored := findHeader(t.Headers, name)
		switch _, twice := findHeader(headers, name); {
		case !httpguts.ValidHeaderFieldName(name): // the name is not quoted, as it may be a whole line with its value
			return refuse("must have names such as X-Api-Key, with no space, colon or line break")
		case reservedHeader(name):
			return refuse("must not have " + name + ", which Hooklane sets or which steers HTTP")
		case twice:
			return refuse("has " + name + " twice")
		case !httpguts.ValidHeaderFieldValue(value):
			return refuse("must not have a line break or a control character in the value of " + name)
		case value == HeaderMask && !isStored:
			return refuse("has no stored value of " + name + " for " + HeaderMask + " to keep")
		case value == HeaderMask:
			value = stored
		case isStored && value != stored && isEditedMask(value):
			return refuse("must not have stars in a new value of " + name + ": type the whole value, or leave exactly " +
				HeaderMask + " to keep the saved one")
		}
		size += len(name) + len(value)
		if size > maxHeaderBytes {
			return refuse(fmt.Sprintf("must have at most %d bytes together", maxHeaderBytes))
		}
		if headers == nil {
			headers = map[string]string{}
		}
		headers[name] = value
	}
	t.Headers = headers
	return nil
}

// editedHeaders returns the headers of a change that keeps those which edits does not name.
func editedHeaders(stored map[string]string, edits map[string]*string) map[string]string {
	headers := orEmptyMap(maskHeaders(stored))
	for name := range edits {
		maps.DeleteFunc(headers, func(other, _ string) bool { return strings.EqualFold(other, strings.TrimSpace(name)) })
	}
	for name, value := range edits {
		if value != nil {
			headers[name] = *value
		}
	}
	return headers
}

func isEditedMask(value string) bool {
	return strings.Contains(value, "***") || value != "" && strings.Trim(value, "*") == ""
}

func trimHeaderValue(value string) string { return strings.Trim(value, " \t") }

func findHeader(headers map[string]string, name string) (value string, found bool) {
	for other, value := range headers {
		if strings.EqualFold(other, name) {
			return value, true
		}
	}
	return "", false
}

// reservedHeaders are those that Hooklane sets, or that steer HTTP. reservedHeader adds some prefixes.
var reservedHeaders = []string{
	"host", "user-agent", "connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "expect",
	strings.ToLower(model.NoticeHeader),
}

func reservedHeader(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains(reservedHeaders, name) ||
		strings.HasPrefix(name, "webhook-") || strings.HasPrefix(name, "content-") || strings.HasPrefix(name, "proxy-")
}

func maskHeaders(headers map[string]string) map[string]string {
	masked := maps.Clone(headers)
	for name := range masked {
		masked[name] = HeaderMask
	}
	return masked
}

// checkTarget checks the fields together, whichever of them has changed.
func checkTarget(t *model.Target) error {
	_, authorizes := findHeader(t.Headers, "Authorization")
	_, signs := findHeader(t.Headers, t.HeaderName())
	stored, err := json.Marshal(t)
	switch {
	case signs:
		return Invalid("headers_invalid", "headers", "must not have "+t.HeaderName()+", which carries the signature")
	case t.Auth.Type != "" && (authorizes || strings.EqualFold(t.HeaderName(), "Authorization")):
		return Invalid("auth_invalid", "auth",
			"sets the header Authorization, so neither headers nor signature_header may name it").
			plainly("set the header Authorization, so it cannot be among the headers too")
	case t.Auth.Certificate != "" && strings.HasPrefix(t.URL, "http://"):
		return Invalid("auth_invalid", "auth.client_certificate", "needs a url that starts with https://")
	case len(stored) > maxTargetBytes:
		return invalidf("auth", "must fit in %d bytes together with url, headers and ca_certificate", maxTargetBytes).
			plainly("are too long, together with the URL and the headers")
	}
	return err
}
