package svix

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"

	"hooklane/controlplane/service"
)

type secretOut struct {
	Key string `json:"key"`
}

func getSecret(x *exchange) error {
	secret, err := x.service.Endpoints.Secret(x.ctx, x.by, x.endpoint())
	return answer(x, http.StatusOK, secretOut{secret}, err)
}

type rotationIn struct {
	Key          optional[string] `json:"key"`
	GraceSeconds *uint32          `json:"gracePeriodSeconds"`
	Rest         rest             `json:",embed"`
}

func rotateSecret(x *exchange) error {
	in, err := decode[rotationIn](x)
	if err := cmp.Or(err, in.Rest.check()); err != nil {
		return err
	}
	o := service.RotateOptions{Secret: in.Key}
	if in.GraceSeconds != nil {
		o.KeepOldFor = fmt.Sprintf("%ds", *in.GraceSeconds)
	}
	rotated, err := x.service.Endpoints.RotateSecret(x.once(), x.by, x.endpoint(), o)
	if e, ok := errors.AsType[*service.Error](err); ok && e.Field == "secret" {
		return invalid("key", e.Problem)
	}
	if !expectsRotatedKey(x.r.UserAgent()) {
		return x.noContent(err)
	}
	return answer(x, http.StatusOK, secretOut{cmp.Or(rotated.PublicKey, rotated.Secret)}, err)
}

// expectsRotatedKey is true of the SDKs from version 2.7 on, which fail without that body.
// No one answer suits all, since the older ones for C# fail on any body.
func expectsRotatedKey(userAgent string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(userAgent, "svix-libs/%d.%d", &major, &minor) // any other client has version 0
	return major > 2 || major == 2 && minor >= 7
}

// credentialHeaders are never shown, whoever asks.
var credentialHeaders = []string{"authorization", "www-authenticate", "x-api-key", "x-auth-token"}

type headersOut struct {
	Headers   map[string]string `json:"headers"`
	Sensitive []string          `json:"sensitive"` // the names of the others
}

func getHeaders(x *exchange) error {
	headers, err := x.service.Endpoints.Headers(x.ctx, x.by, x.endpoint())
	out := headersOut{Headers: map[string]string{}, Sensitive: []string{}}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if value := headers[name]; value == service.HeaderMask || slices.Contains(credentialHeaders, strings.ToLower(name)) {
			out.Sensitive = append(out.Sensitive, name)
		} else {
			out.Headers[name] = value
		}
	}
	return answer(x, http.StatusOK, out, err)
}

type headersIn struct {
	Headers map[string]*string `json:"headers"` // in a PATCH, null removes one
	Delete  []string           `json:"deleteHeaders"`
	Rest    rest               `json:",embed"`
}

func decodeHeaders(x *exchange) (headersIn, error) {
	in, err := decode[headersIn](x)
	return in, cmp.Or(err, in.Rest.check(), required("headers", in.Headers != nil), checkHeaderNames(maps.Keys(in.Headers)))
}

// checkHeaderNames adds to the service's rules the names that --svix-headers sets.
func checkHeaderNames(names iter.Seq[string]) error {
	for name := range names {
		if strings.HasPrefix(strings.ToLower(strings.TrimSpace(name)), "svix-") {
			return invalid("headers", "must not have a name that starts with svix-")
		}
	}
	return nil
}

func putHeaders(x *exchange) error {
	in, err := decodeHeaders(x)
	if err != nil {
		return err
	}
	if len(in.Delete) > 0 {
		return invalid("deleteHeaders", "is for a PATCH")
	}
	headers := map[string]string{}
	for name, value := range in.Headers {
		if value == nil {
			return invalid("headers", "must have no null in a PUT")
		}
		headers[name] = *value
	}
	_, err = x.service.Endpoints.Update(x.ctx, x.by, x.endpoint(), service.EndpointChange{Headers: service.Set(headers)})
	return x.noContent(err)
}

func patchHeaders(x *exchange) error {
	in, err := decodeHeaders(x)
	if err != nil {
		return err
	}
	for _, name := range in.Delete {
		in.Headers[name] = nil
	}
	_, err = x.service.Endpoints.Update(x.ctx, x.by, x.endpoint(), service.EndpointChange{HeaderEdits: service.Set(in.Headers)})
	return x.noContent(err)
}
