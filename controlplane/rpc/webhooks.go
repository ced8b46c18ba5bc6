package rpc

import (
	"context"
	"strings"

	pb "hooklane/controlplane/rpc/hooklane/v1"
	"hooklane/controlplane/service"
)

func (r *request) createWebhook(ctx context.Context, in *pb.CreateWebhookRequest) (*pb.Webhook, error) {
	e, err := r.Service.Endpoints.Create(ctx, r.caller, changeOf(in.Webhook, nil, in.Verify))
	return webhookMessage(&e), err
}

func (r *request) getWebhook(ctx context.Context, in *pb.GetWebhookRequest) (*pb.Webhook, error) {
	e, err := r.Service.Endpoints.Get(ctx, r.caller, strings.TrimSpace(in.Id))
	return webhookMessage(&e), err
}

func (r *request) updateWebhook(ctx context.Context, in *pb.UpdateWebhookRequest) (*pb.Webhook, error) {
	mask, err := parseMask(in.UpdateMask.GetPaths())
	if err != nil {
		return nil, err
	}
	e, err := r.Service.Endpoints.Update(ctx, r.caller, strings.TrimSpace(in.Id), changeOf(in.Webhook, mask, in.Verify))
	return webhookMessage(&e), err
}

func (r *request) deleteWebhook(ctx context.Context, in *pb.DeleteWebhookRequest) (*pb.DeleteWebhookResponse, error) {
	return new(pb.DeleteWebhookResponse), r.Service.Endpoints.Delete(ctx, r.caller, strings.TrimSpace(in.Id))
}

func (r *request) listWebhooks(ctx context.Context, in *pb.ListWebhooksRequest) (*pb.ListWebhooksResponse, error) {
	page, err := r.Service.Endpoints.List(ctx, r.caller, service.EndpointQuery{
		PageQuery: service.PageQuery{Limit: int(in.Limit), Cursor: in.Cursor},
		Status:    in.Status, Health: in.Health, ExternalID: in.ExternalId,
	})
	out := &pb.ListWebhooksResponse{NextCursor: valueOf(page.NextCursor)}
	for i := range page.Data {
		out.Data = append(out.Data, webhookMessage(&page.Data[i]))
	}
	return out, err
}

func (r *request) getDelivery(ctx context.Context, in *pb.GetWebhookDeliveryRequest) (*pb.WebhookDelivery, error) {
	d, err := r.Service.History.Delivery(ctx, r.caller, strings.TrimSpace(in.Id))
	return deliveryMessage(&d), err
}

func (r *request) retryDelivery(
	ctx context.Context, in *pb.RetryWebhookDeliveryRequest,
) (*pb.RetryWebhookDeliveryResponse, error) {
	d, err := r.Service.Replays.RetryDelivery(ctx, r.caller, strings.TrimSpace(in.Id))
	return &pb.RetryWebhookDeliveryResponse{
		Id: d.ID, EventId: d.EventID, EndpointId: d.EndpointID, HeldBy: string(valueOf(d.HeldBy)),
	}, err
}
