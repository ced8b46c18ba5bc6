package service

import (
	"bytes"
	"cmp"
	"context"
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

	"hooklane/controlplane/registry"
	"hooklane/controlplane/replay"
)

const (
	jsonType          = "application/json"
	maxManagementBody = 64 << 10
)

// newFramework sets huma up to keep this API's conventions. huma's own hook for
// errors is a global variable, so they are reshaped on the way out instead.
func (s *Server) newFramework() huma.API {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	schemas.RegisterTypeAlias(reflect.TypeFor[huma.ErrorModel](), reflect.TypeFor[problem]())
	s.schemas = schemas
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: unmarshal}
	api := humago.New(s.mux, huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info: &huma.Info{Title: "Hooklane", Version: s.cfg.Version},
			Components: &huma.Components{
				Schemas:         schemas,
				SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}},
			},
			OnAddOperation: []huma.AddOpFunc{func(_ *huma.OpenAPI, op *huma.Operation) {
				op.Responses["default"] = &huma.Response{Description: "Error", Content: jsonContent[problem](schemas)}
			}},
		},
		Formats:                      map[string]huma.Format{jsonType: format, "json": format}, // the suffix of huma's own errors
		RejectUnknownQueryParameters: true,
		Transformers:                 []huma.Transformer{s.reshapeError},
	})
	api.UseMiddleware(func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		if err := checkQuery(r.URL.RawQuery); err != nil {
			s.writeProblem(w, err)
			return
		}
		next(conventions{ctx})
	})
	return api
}

func jsonContent[T any](schemas huma.Registry) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{jsonType: {Schema: schemas.Schema(reflect.TypeFor[T](), true, "")}}
}

type objectRequest struct {
	Tenant string `header:"Hooklane-Tenant" doc:"If given, other tenants' objects are not found."`
	ID     string `path:"id"`
}

// objectCall is an objectRequest with a body.
type objectCall[Body any] struct {
	Tenant string `header:"Hooklane-Tenant" doc:"If given, other tenants' objects are not found."`
	ID     string `path:"id"`
	Body   Body
}

// reply is a handler's answer.
type reply[T any] struct{ Body T }

// handle registers a management route.
func handle[In, Out any](s *Server, api huma.API, op huma.Operation, handler func(context.Context, *In) (*Out, error)) {
	s.guard(&op, op.Method != http.MethodGet && op.MaxBodyBytes == 0)
	op.MaxBodyBytes = cmp.Or(op.MaxBodyBytes, s.bodyLimit(op.OperationID))
	huma.Register(api, op, func(ctx context.Context, in *In) (*Out, error) {
		if op.Method != http.MethodGet {
			if err := s.broker.admit(ctx); err != nil {
				return nil, err
			}
		}
		out, err := handler(ctx, in)
		if errors.Is(err, registry.ErrUnpublished) || errors.Is(err, replay.ErrBroker) {
			s.broker.failing.Store(true)
		}
		if err != nil {
			return nil, s.explain(err)
		}
		return out, nil
	})
}

// guard tells the gate of a route.
func (s *Server) guard(op *huma.Operation, remembered bool) {
	scope := op.Security[0]["key"][0]
	s.rules[op.Method+" "+op.Path] = rule{action: op.OperationID, scope: scope, remembered: remembered}
	if scope == scopeNone {
		op.Security = nil
	}
	if remembered {
		op.Description = "For 24 hours, a repeat with the same Idempotency-Key gets the first answer, if that was a 2xx."
	}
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

// checkQuery refuses what huma would pass over, which would widen a list
// without a word: a part that does not parse, a second value, or an empty one.
func checkQuery(raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return refuse(http.StatusBadRequest, codeInvalid, "the query is not valid: "+err.Error())
	}
	for name, values := range query {
		if len(values) > 1 {
			return invalidf(name, "may be given only once")
		}
		if strings.TrimSpace(values[0]) == "" && name != "cursor" { // a paging loop starts with none
			return invalidf(name, "must have a value")
		}
	}
	return nil
}
