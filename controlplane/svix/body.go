package svix

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"hooklane/controlplane/service"
)

// optional is a field that may be absent or null.
type optional[T any] = service.Optional[T]

// rest holds the fields of an object that its struct lacks.
type rest map[string]jsontext.Value

// check refuses any such field that has a value, but those that are only shown. So an answer can be sent back.
func (r rest) check(onlyShown ...string) error {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if r[name].Kind() != 'n' && !slices.Contains(onlyShown, name) {
			return invalidAt("value_error.extra", "Hooklane does not have this field, and ignores none", "body", name)
		}
	}
	return nil
}

// maxBodyBytes has room for an event type with its schemas.
const maxBodyBytes = 4 * service.MaxRequestBytes

// decode reads the body of any call but that of a message. No body is an empty object.
func decode[T any](x *exchange) (in T, _ error) {
	body, err := io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, maxBodyBytes))
	switch _, tooLong := errors.AsType[*http.MaxBytesError](err); {
	case tooLong:
		return in, service.NewError(service.KindTooLarge, service.CodeBodyTooLarge, fmt.Sprintf("the body may have at most %d bytes", maxBodyBytes))
	case err != nil:
		return in, badRequest("the body was cut short")
	case len(body) > 0:
		err = unmarshal(body, &in)
	}
	return in, err
}

// unmarshal quotes no value in its error, since that may be a secret or a payload.
func unmarshal[T any](body []byte, into *T) error {
	const kind = "value_error.jsondecode"
	if !utf8.Valid(body) {
		return invalidAt(kind, "the body is not UTF-8", "body")
	}
	err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), into, verbatim)
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return invalidAt(kind, fmt.Sprintf("the body is not valid JSON, at byte %d", e.ByteOffset), "body")
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok && e.JSONPointer != "" {
		location := append([]string{"body"}, slices.Collect(e.JSONPointer.Tokens())...)
		return invalidAt(kind, strings.Join(location[1:], ".")+" has a value of the wrong type", location...)
	}
	if err != nil {
		return invalidAt(kind, "the body must be a JSON object", "body")
	}
	return nil
}

func required(field string, given bool) error {
	if !given {
		return invalidAt("value_error.jsondecode", field+" is required", "body", field)
	}
	return nil
}

// notNull refuses a null where Svix has no default to reset to.
func notNull[T any](field string, o optional[T]) error {
	if o.Null {
		return invalid(field, "must not be null")
	}
	return nil
}

// orReset is for a PUT, which resets each field that it leaves out.
func orReset[T any](o optional[T]) optional[T] {
	if !o.Given {
		return service.Null[T]()
	}
	return o
}

// either returns a field under its present name or, failing that, under the name that older SDKs use.
func either[T any](present, older optional[T]) optional[T] {
	if present.HasValue() || present.Given && !older.HasValue() {
		return present
	}
	return older
}

// throttle is a rate under both of its names.
type throttle struct {
	ThrottleRate optional[float64] `json:"throttleRate"`
	RateLimit    optional[float64] `json:"rateLimit"`
}

func (t throttle) rate() (optional[float64], error) {
	rate := either(t.ThrottleRate, t.RateLimit)
	if v := rate.Value; rate.HasValue() && (v < 1 || v > math.MaxUint16 || v != math.Trunc(v)) {
		return rate, invalid("throttleRate", "must be a whole number from 1 to 65535")
	}
	return rate, nil
}

// throttleOut is a rate as it is shown.
type throttleOut struct {
	ThrottleRate *int `json:"throttleRate"`
	RateLimit    *int `json:"rateLimit"`
}

// showRate fits a rate that was set through Hooklane's own API into Svix's range.
func showRate(perSecond float64) throttleOut {
	if perSecond == 0 {
		return throttleOut{}
	}
	whole := int(min(math.Ceil(perSecond), math.MaxUint16))
	return throttleOut{&whole, &whole}
}

// orNull returns nil for an empty text, which is shown as null.
func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func valueOf[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
