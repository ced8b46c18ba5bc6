package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/tidwall/gjson"

	"hooklane/controlplane/service"
)

// newHuma sets huma up to keep this API's conventions. huma's own hook for
// errors is a global variable, so errors are reshaped on the way out instead.
func (s *Server) newHuma(version string) huma.API {
	format := huma.Format{Marshal: marshal, Unmarshal: unmarshal}
	api := humago.New(s.mux, huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info: &huma.Info{Title: "Hooklane", Version: version},
			Components: &huma.Components{
				Schemas:         newSchemas(),
				SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}},
			},
			OnAddOperation: []huma.AddOpFunc{func(doc *huma.OpenAPI, op *huma.Operation) {
				op.Responses["default"] = &huma.Response{Description: "Error", Content: jsonContent[problem](doc)}
			}, describeParameterChoices},
		},
		// huma's own errors are application/problem+json, which it looks up by the suffix.
		Formats:                      map[string]huma.Format{jsonType: format, "json": format},
		RejectUnknownQueryParameters: true,
		Transformers:                 []huma.Transformer{s.reshapeError},
	})
	api.UseMiddleware(func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		if err := checkQuery(r.URL.RawQuery); err != nil {
			s.writeError(w, err)
			return
		}
		next(conventions{ctx})
	})
	return api
}

// serveSpec renders the OpenAPI document of the routes that are registered, and adds its own route.
func (s *Server) serveSpec() error {
	describeFieldChoices(s.huma.OpenAPI().Components.Schemas)
	spec, err := json.Marshal(s.huma.OpenAPI())
	s.mux.HandleFunc("GET "+specPath, func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, json.RawMessage(spec))
	})
	return err
}

const schemaPrefix = "#/components/schemas/"

// newSchemas teaches huma the types that have a JSON form of their own, so that the service need not know huma.
func newSchemas() huma.Registry {
	r := huma.NewMapRegistry(schemaPrefix, schemaName)
	alias[huma.ErrorModel, problem](r)
	alias[service.KeyFile, stringOrObject](r)
	alias[service.Optional[service.Instant], stringOrNumber](r)
	for _, register := range []func(huma.Registry){
		optional[string], optional[bool], optional[int], optional[float64], optional[[]string], optional[map[string]string],
		optional[service.Auth], optional[service.Destination], optional[service.RetryChange], optional[service.Batching],
		optional[[]service.VersionChange], optional[[]service.VersionStep],
	} {
		register(r)
	}
	return r
}

// schemaName gives a type its name in the document, from which users generate their clients.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	if strings.HasPrefix(name, "Optional") {
		panic("add " + t.String() + " to the list in newSchemas")
	}
	return strings.ReplaceAll(name, "APIKey", "ApiKey")
}

func alias[T, DescribedAs any](r huma.Registry) {
	r.RegisterTypeAlias(reflect.TypeFor[T](), reflect.TypeFor[DescribedAs]())
}

func optional[T any](r huma.Registry) { alias[service.Optional[T], nullable[T]](r) }

// These types only describe others. Each is a huma.SchemaProvider.
type (
	nullable[T any] struct{}
	stringOrObject  struct{}
	stringOrNumber  struct{}
)

func (nullable[T]) Schema(r huma.Registry) *huma.Schema {
	s := huma.SchemaFromType(r, reflect.TypeFor[T]())
	s.Nullable = true
	return s
}

func (stringOrObject) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeString}, {Type: huma.TypeObject, AdditionalProperties: true}}}
}

func (stringOrNumber) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Examples: []any{"2026-11-02T09:15:00Z"}}
}

func jsonContent[T any](doc *huma.OpenAPI) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{jsonType: {Schema: doc.Components.Schemas.Schema(reflect.TypeFor[T](), true, "")}}
}

type humaContext = huma.Context

// conventions reads every body as JSON, since curl -d calls it a form, and
// answers every invalid request with 400.
type conventions struct{ humaContext }

func (c conventions) Header(name string) string {
	if name == "Content-Type" {
		return jsonType
	}
	return c.humaContext.Header(name)
}

func (c conventions) SetStatus(status int) {
	if status == http.StatusUnprocessableEntity {
		status = http.StatusBadRequest
	}
	c.humaContext.SetStatus(status)
}

// unmarshal refuses other encodings, which package json would quietly garble.
func unmarshal(body []byte, v any) error {
	if !utf8.Valid(body) {
		return errors.New("it is not UTF-8")
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	err := json.Unmarshal(body, v)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%w at byte %d", syntax, syntax.Offset)
	}
	if err != nil {
		return err
	}
	return checkNamesOnce(gjson.ParseBytes(body), 2)
}

// checkNamesOnce refuses a field that is given twice. Letter case does not
// matter in names, so the schema could check one value and another be used.
func checkNamesOnce(object gjson.Result, depth int) error {
	if depth == 0 || !object.IsObject() {
		return nil
	}
	seen := map[string]bool{}
	for name, value := range object.ForEach {
		folded := strings.ToLower(strings.ToUpper(name.Str))
		if seen[folded] {
			return fmt.Errorf("%q appears twice", folded)
		}
		seen[folded] = true
		if err := checkNamesOnce(value, depth-1); err != nil {
			return err
		}
	}
	return nil
}

// checkQuery refuses what huma would ignore, and what would so widen a list
// silently: a part that does not parse, a second value, or an empty value.
func checkQuery(raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return newProblem(http.StatusBadRequest, service.CodeInvalid, "the query is not valid: "+err.Error())
	}
	for name, values := range query {
		if len(values) > 1 {
			return service.Invalid(service.CodeInvalid, name, "may be given only once")
		}
		if strings.TrimSpace(values[0]) == "" && name != "cursor" { // a paging loop starts with none
			return service.Invalid(service.CodeInvalid, name, "must have a value")
		}
	}
	return nil
}
