package rpc

// This file converts between the messages and the service's objects.

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "hooklane/controlplane/rpc/hooklane/v1"
	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// firstOutputField is the number from which a Webhook's fields are output only.
const firstOutputField = 100

// updateMask holds the paths of the fields to change, such as url or retry.factor. Nil changes those that are set.
type updateMask map[string]bool

// parseMask names the parts of retry one by one, since the service merges them. It replaces all else whole.
func parseMask(paths []string) (updateMask, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	webhookFields := new(pb.Webhook).ProtoReflect().Descriptor().Fields()
	retryFields := new(pb.Retry).ProtoReflect().Descriptor().Fields()
	mask := updateMask{}
	for _, path := range paths {
		name, rest, nested := strings.Cut(path, ".")
		field, part := findField(webhookFields, name), findField(retryFields, rest)
		switch {
		case field == nil || (field.Name() == "retry" && nested && part == nil):
			return nil, invalid("update_mask", fmt.Sprintf("names %.64q, which is no field of a webhook", path))
		case field.Number() >= firstOutputField || field.Name() == "tenant":
			return nil, invalid("update_mask", "names "+field.TextName()+", which this call cannot change")
		case field.Name() == "retry" && nested:
			mask["retry."+part.TextName()] = true
		case field.Name() == "retry":
			for i := range retryFields.Len() {
				mask["retry."+retryFields.Get(i).TextName()] = true
			}
		case nested:
			return nil, invalid("update_mask", "must name "+field.TextName()+" itself, which is replaced whole")
		}
		mask[field.TextName()] = true
	}
	return mask, nil
}

// findField takes a name in any letter case, with its underscores or without.
func findField(fields protoreflect.FieldDescriptors, name string) protoreflect.FieldDescriptor {
	name = strings.TrimSpace(name)
	for i := range fields.Len() {
		field := fields.Get(i)
		if strings.EqualFold(name, field.TextName()) || strings.EqualFold(name, field.JSONName()) {
			return field
		}
	}
	return nil
}

// pick returns one field of a change. A field that the mask names, but that is not set, is reset.
func pick[T any](m updateMask, path string, value T, isSet bool) service.Optional[T] {
	switch {
	case isSet && (m == nil || m[path]):
		return service.Set(value)
	case m[path]:
		return service.Null[T]()
	}
	return service.Optional[T]{}
}

func (m updateMask) text(path, value string) service.Optional[string] {
	return pick(m, path, value, value != "")
}

func (m updateMask) list(path string, values []string) service.Optional[[]string] {
	return pick(m, path, values, len(values) > 0)
}

// changeOf returns the input of a create or an update.
func changeOf(w *pb.Webhook, m updateMask, verify *bool) service.EndpointChange {
	w = orEmpty(w)
	r, a := orEmpty(w.Retry), orEmpty(w.Auth)
	retry := service.RetryChange{
		Schedule:     m.list("retry.schedule", r.Schedule),
		MaxRetries:   pick(m, "retry.max_retries", int(r.GetMaxRetries()), r.MaxRetries != nil),
		InitialDelay: m.text("retry.initial_delay", r.InitialDelay),
		Factor:       pick(m, "retry.factor", r.GetFactor(), r.Factor != nil),
		On4xx:        pick(m, "retry.on_4xx", r.GetOn_4Xx(), r.On_4Xx != nil),
	}
	auth := service.Auth{
		Type: model.AuthType(a.Type), Username: a.Username, Password: a.Password,
		TokenURL: a.TokenUrl, ClientID: a.ClientId, ClientSecret: a.ClientSecret, Scope: a.Scope, Audience: a.Audience,
		Certificate: a.ClientCertificate, Key: a.ClientKey, Params: a.Params,
	}
	b, whole := orEmpty(w.Batch), updateMask{"": true} // a part that is not set goes back to its default
	batch := service.Batching{MaxEvents: pick(whole, "", int(b.MaxEvents), b.MaxEvents != 0), MaxWait: whole.text("", b.MaxWait)}
	return service.EndpointChange{
		Tenant:          m.text("tenant", w.Tenant).Value,
		Verify:          pick(nil, "", valueOf(verify), verify != nil),
		URL:             m.text("url", w.Url),
		Destination:     pick(m, "destination", destinationOf(orEmpty(w.Destination)), w.Destination != nil),
		Events:          m.list("events", w.Events),
		ExternalID:      m.text("external_id", w.ExternalId),
		Description:     m.text("description", w.Description),
		Signature:       m.text("signature", w.Signature),
		SignatureHeader: m.text("signature_header", w.SignatureHeader),
		Secret:          m.text("secret", w.Secret),
		Method:          m.text("method", w.Method),
		Headers:         pick(m, "headers", w.Headers, len(w.Headers) > 0),
		Auth:            pick(m, "auth", auth, w.Auth != nil),
		CA:              m.text("ca_certificate", w.CaCertificate),
		MaxConcurrency:  pick(m, "max_concurrency", int(w.GetMaxConcurrency()), w.MaxConcurrency != nil),
		RateLimit:       pick(m, "rate_limit", w.GetRateLimit(), w.RateLimit != nil),
		Timeout:         m.text("timeout", w.Timeout),
		Retry:           pick(m, "retry", retry, w.Retry != nil || m != nil), // a mask resets only the parts it names
		Ordering:        m.text("ordering", w.Ordering),
		APIVersion:      m.text("api_version", w.ApiVersion),
		Payload:         m.text("payload", w.Payload),
		Fields:          m.list("fields", w.Fields),
		Filter:          m.text("filter", w.Filter),
		Template:        m.text("template", w.Template),
		Batch:           pick(m, "batch", batch, w.Batch != nil),
		Channels:        m.list("channels", w.Channels),
		Metadata:        pick(m, "metadata", w.Metadata, len(w.Metadata) > 0),
		RotateEvery:     m.text("rotate_every", w.RotateEvery),
		HTTP2:           m.text("http2", w.Http2),
	}
}

func destinationOf(d *pb.Destination) service.Destination {
	given := service.Destination{
		Type: model.DestinationType(d.Type), Address: d.Address,
		Brokers: d.Brokers, TLS: d.Tls, SASL: d.Sasl, Topic: d.Topic,
		QueueURL: d.QueueUrl, Region: d.Region, EventBus: d.EventBus, Source: d.Source, ServiceURL: d.ServiceUrl,
	}
	if c := d.Credentials; c != nil {
		given.Credentials = &service.Credentials{
			Username: c.Username, Password: c.Password,
			AccessKeyID: c.AccessKeyId, SecretAccessKey: c.SecretAccessKey, SessionToken: c.SessionToken,
			ServiceAccountKey: service.KeyFile(c.ServiceAccountKey),
		}
	}
	return given
}

func webhookMessage(e *service.Endpoint) *pb.Webhook {
	w := &pb.Webhook{
		Id: e.ID, Tenant: e.Tenant, ExternalId: valueOf(e.ExternalID), SvixId: e.SvixID, Description: e.Description,
		Url: e.URL, Events: e.Events, CreatedAt: timestamp(&e.CreatedAt),
		Status: string(e.Status), DisabledReason: string(valueOf(e.DisabledReason)), Health: string(e.Health),

		Signature: string(e.Signature), SignatureHeader: valueOf(e.SignatureHeader),
		Secret: e.Secret, PublicKey: e.PublicKey, PreviousSecretExpiresAt: timestamp(e.PreviousUntil),
		Method: e.Method, Headers: e.Headers, CaCertificate: valueOf(e.CA),

		MaxConcurrency: int32Of(e.MaxConcurrency), RateLimit: e.RateLimit, Timeout: durationText(valueOf(e.Timeout)),
		Retry: retryMessage(&e.Retry), Ordering: e.Ordering,
		ApiVersion: string(valueOf(e.APIVersion)), Payload: e.Payload, Fields: e.Fields, Filter: valueOf(e.Filter),
		Warnings: e.Warnings, Ping: attemptMessage(e.Ping), PendingReason: e.PendingReason,

		Channels: e.Channels, Metadata: e.Metadata, Http2: e.HTTP2, Template: valueOf(e.Template),
		RotateEvery: durationText(valueOf(e.RotateEvery)), NextRotationAt: timestamp(e.NextRotation),
		FailingSince: timestamp(e.FailingSince), DisabledAt: timestamp(e.DisabledAt), LastSuccessAt: timestamp(e.LastSuccessAt),
		HeldBy: string(e.HeldBy),
	}
	if b := e.Batch; b != nil {
		w.Batch = &pb.Batch{MaxEvents: int32(b.MaxEvents.Value), MaxWait: b.MaxWait.Value}
	}
	// Secrets are left out here. Only an export has them, and gRPC has no export.
	if a := e.Auth; a != nil {
		w.Auth = &pb.Auth{
			Type: string(a.Type), Username: a.Username, ClientCertificate: a.Certificate,
			TokenUrl: a.TokenURL, ClientId: a.ClientID, Scope: a.Scope, Audience: a.Audience, Params: a.Params,
		}
	}
	if d := e.Destination; d != nil {
		w.Destination = &pb.Destination{
			Type: string(d.Type), Address: d.Address, Brokers: d.Brokers, Tls: d.TLS, Sasl: d.SASL, Topic: d.Topic,
			QueueUrl: d.QueueURL, Region: d.Region, EventBus: d.EventBus, Source: d.Source, ServiceUrl: d.ServiceURL,
		}
	}
	return w
}

func retryMessage(r *service.Retry) *pb.Retry {
	m := &pb.Retry{MaxRetries: int32Of(r.MaxRetries), InitialDelay: durationText(r.InitialDelay), On_4Xx: &r.On4xx}
	for _, wait := range r.Schedule {
		m.Schedule = append(m.Schedule, wait.String())
	}
	if r.Schedule != nil && len(r.Schedule) == 0 { // a message cannot tell an empty schedule from no schedule
		m.MaxRetries = new(int32(0))
	}
	if r.Factor != 0 {
		m.Factor = &r.Factor
	}
	return m
}

func attemptMessage(a *service.Attempt) *pb.Attempt {
	if a == nil {
		return nil
	}
	return &pb.Attempt{
		Id: a.ID, DeliveryId: a.DeliveryID, EventId: a.EventID, EndpointId: a.EndpointID,
		Number: int32(a.Number), Trigger: string(a.Trigger), Status: string(a.Status), BatchId: valueOf(a.BatchID),
		StartedAt: timestamp(&a.StartedAt), DurationMs: int32(a.DurationMS), NextAttemptAt: timestamp(a.NextAttemptAt),
		EgressIp: valueOf(a.EgressIP), StatusCode: int32Of(a.StatusCode), Error: string(valueOf(a.Error)),
		Message: valueOf(a.Message), Location: valueOf(a.Location), ResponseSnippet: valueOf(a.ResponseSnippet),
	}
}

func deliveryMessage(d *service.Delivery) *pb.WebhookDelivery {
	return &pb.WebhookDelivery{
		Id: d.ID, EventId: d.EventID, EventType: d.EventType, EndpointId: d.EndpointID,
		Status: string(d.Status), FailureReason: string(valueOf(d.FailureReason)), AttemptCount: int32(d.AttemptCount),
		CreatedAt: timestamp(&d.CreatedAt), NextAttemptAt: timestamp(d.NextAttemptAt), Deadline: timestamp(d.Deadline),
	}
}

func orEmpty[T any](p *T) *T {
	if p == nil {
		return new(T)
	}
	return p
}

// valueOf returns zero for nil, since most fields of a message cannot be null.
func valueOf[T any](p *T) T { return *orEmpty(p) }

func int32Of[N int | int64](n *N) *int32 {
	if n == nil {
		return nil
	}
	return new(int32(*n))
}

func timestamp(t *time.Time) *timestamppb.Timestamp {
	if t == nil {
		return nil
	}
	return timestamppb.New(*t)
}

func durationText(d model.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}
