package api

import (
	"context"
	"encoding/csv"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
)

const csvType = "text/csv"

type usageRequest struct {
	service.UsageQuery
	Format string `query:"format" doc:"json (the default), or csv for all the rows at once. Accept: text/csv does the same."`
	Accept string `header:"Accept" hidden:"true"`
}

func (in *usageRequest) wantsCSV() (bool, error) {
	switch strings.ToLower(strings.TrimSpace(in.Format)) {
	case "":
		return strings.HasPrefix(strings.ToLower(strings.TrimSpace(in.Accept)), csvType), nil
	case "csv":
		return true, nil
	case "json":
		return false, nil
	default:
		return false, service.Invalid(service.CodeInvalid, "format", "must be one of json, csv")
	}
}

// usage answers with a page of JSON, or with every row as CSV.
func usage(h service.History) handler {
	inner := handle(func(ctx context.Context, by auth.Caller, in *usageRequest) (*huma.StreamResponse, error) {
		asCSV, err := in.wantsCSV()
		if err != nil {
			return nil, err
		}
		if !asCSV {
			page, err := h.Usage(ctx, by, in.UsageQuery)
			return &huma.StreamResponse{Body: func(out huma.Context) {
				out.SetHeader("Content-Type", jsonType)
				_ = marshal(out.BodyWriter(), page) // fails only if the caller has gone
			}}, err
		}
		next := func(cursor string) (service.Page[service.DayUsage], error) {
			in.Cursor = cursor
			return h.ExportUsage(ctx, by, in.UsageQuery)
		}
		first, err := next(in.Cursor)
		return &huma.StreamResponse{Body: func(out huma.Context) { writeUsageCSV(out, first, next) }}, err
	})
	return handler{install: func(s *Server, spec huma.Operation) {
		page := s.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[service.Page[service.DayUsage]](), true, "")
		spec.Responses = map[string]*huma.Response{
			"200": {Description: "OK", Content: map[string]*huma.MediaType{jsonType: {Schema: page}, csvType: {}}},
		}
		inner.install(s, spec)
	}}
}

func writeUsageCSV(out huma.Context, page service.Page[service.DayUsage], next func(string) (service.Page[service.DayUsage], error)) {
	out.SetHeader("Content-Type", csvType+"; charset=utf-8")
	out.SetHeader("Content-Disposition", `attachment; filename="usage.csv"`)
	w := csv.NewWriter(out.BodyWriter())
	defer w.Flush()
	// A write fails only if the caller has gone, and then so does the next read.
	_ = w.Write([]string{"day", "tenant", "events", "bytes", "attempts", "succeeded", "failed"})
	for {
		for _, u := range page.Data {
			record := []string{u.Day, asText(u.Tenant)}
			for _, count := range []int64{u.Events, u.Bytes, u.Attempts, u.Succeeded, u.Failed} {
				record = append(record, strconv.FormatInt(count, 10))
			}
			_ = w.Write(record)
		}
		if page.NextCursor == nil {
			return
		}
		var err error
		if page, err = next(*page.NextCursor); err != nil {
			panic(http.ErrAbortHandler) // breaks the connection, so that nobody takes a part for the whole
		}
	}
}

// asText keeps a spreadsheet from running a cell as a formula. It can be undone: drop an apostrophe at the start.
func asText(cell string) string {
	if strings.IndexAny(cell, "=+-@'") == 0 {
		return "'" + cell
	}
	return cell
}
