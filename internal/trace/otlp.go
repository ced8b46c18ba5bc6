package trace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

const (
	serviceName    = "hooklane"
	protobufType   = "application/x-protobuf"
	maxAnswerBytes = 64 << 10
)

// post returns how many of the spans the collector took, and an error unless that is all.
func (t *Tracer) post(ctx context.Context, spans []*tracepb.Span) (taken int, err error) {
	body, err := proto.Marshal(&collectorpb.ExportTraceServiceRequest{ResourceSpans: []*tracepb.ResourceSpans{{
		Resource: &resourcepb.Resource{Attributes: present([]*commonpb.KeyValue{
			text("service.name", serviceName), text("service.version", t.cfg.Version), text("service.instance.id", t.cfg.Node),
		})},
		ScopeSpans: []*tracepb.ScopeSpans{{Scope: &commonpb.InstrumentationScope{Name: serviceName}, Spans: spans}},
	}}})
	if err != nil {
		return 0, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.cfg.URL, bytes.NewReader(body))
	if err != nil {
		return 0, withoutURL(err)
	}
	req.Header.Set("Content-Type", protobufType)
	resp, err := t.client.Do(req)
	if err != nil {
		return 0, withoutURL(err)
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if resp.StatusCode/100 != 2 {
		return 0, fmt.Errorf("the collector answered %d", resp.StatusCode)
	}
	var answer collectorpb.ExportTraceServiceResponse
	if err == nil && proto.Unmarshal(body, &answer) == nil { // else the status has to do
		if partial := answer.GetPartialSuccess(); partial.GetRejectedSpans() > 0 {
			rejected := int(min(partial.GetRejectedSpans(), int64(len(spans))))
			return len(spans) - rejected, fmt.Errorf("the collector rejected %d spans: %.200s", rejected,
				partial.GetErrorMessage())
		}
	}
	return len(spans), nil
}

// withoutURL keeps credentials in the collector's URL out of the log.
func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}

// text returns nil for an empty value. One byte that is not UTF-8 would fail a whole batch.
func text(key, value string) *commonpb.KeyValue {
	if value == "" {
		return nil
	}
	valid := &commonpb.AnyValue_StringValue{StringValue: strings.ToValidUTF8(value, "\ufffd")}
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: valid}}
}

func number(key string, value int64) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: value}}}
}

func present(attributes []*commonpb.KeyValue) []*commonpb.KeyValue {
	return slices.DeleteFunc(attributes, func(a *commonpb.KeyValue) bool { return a == nil })
}

func withFault(fault string, s *tracepb.Span) *tracepb.Span {
	if fault != "" {
		s.Attributes = append(s.Attributes, text("error.type", fault))
		s.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR}
	}
	return s
}
