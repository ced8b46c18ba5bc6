package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
)

// This file has the routes with which a platform runs Hooklane. routes.go has those about one tenant's webhooks.

func operatorKeyRoutes(k service.OperatorKeys) []route {
	const path = "/v1/operator_keys"
	return []route{
		{"POST " + path, service.OpCreateOperatorKey, "Make a key with a role", withBody(k.Create).status(created)},
		{"GET " + path, service.OpListOperatorKeys, "List operator keys, newest first", plainGet(k.List)},
		{"DELETE " + path + "/{id}", service.OpRevokeOperatorKey, "Revoke an operator key", deletion(k.Revoke)},
	}
}

func (s *Server) operatorRoutes(svc *service.Service) []route {
	o := svc.Operator
	return []route{
		{"POST /v1/apply", service.OpApply, "Make event types, tenants and endpoints as they are declared",
			withBody(s.apply).maxBody(maxImportBodyBytes).tenant("The tenant of endpoints that name none.")},
		{"GET /v1/cluster", service.OpGetCluster, "See the nodes, the backlog and the worst endpoints", plainGet(o.Cluster)},
		{"GET /v1/sending", service.OpGetSending, "See whether all sending is paused", plainGet(o.Sending)},
		{"POST /v1/sending/pause", service.OpPauseSending, "Stop all sending, but keep collecting", plainPost(o.PauseSending)},
		{"POST /v1/sending/resume", service.OpResumeSending, "Send again", plainPost(o.ResumeSending)},
		{"POST /v1/master_key/rotate", service.OpRotateMasterKey, "Seal everything with the first master key",
			plainPost(o.RotateMasterKey)},
	}
}

func partitionRoutes(p service.Partitions) []route {
	return []route{
		{"GET /v1/partitions", service.OpGetPartitions, "See how far the moves between partitions have come", plainGet(p.Progress)},
		{"POST /v1/partitions/grow", service.OpGrowPartitions, "Add partitions, and move endpoints to them",
			withBody(p.Grow).status(http.StatusAccepted)},
		{"GET " + endpointPath + "/placement", service.OpGetPlacement, "See which partition an endpoint is in", withID(p.Of).owned()},
		{"POST " + endpointPath + "/move", service.OpMoveEndpoint, "Move an endpoint to another partition",
			withIDAndOptions(p.Move).owned().status(http.StatusAccepted)},
	}
}

// publicReply is an answer that a page of any origin may read.
type publicReply[T any] struct {
	Origin      string `header:"Access-Control-Allow-Origin" hidden:"true"`
	ContentType string `header:"Content-Type" hidden:"true"`
	Body        T
}

func egressRoutes(e service.EgressIPs) []route {
	asJSON := handle(func(ctx context.Context, by auth.Caller, _ *struct{}) (*publicReply[service.EgressList], error) {
		list, err := e.List(ctx, by)
		return &publicReply[service.EgressList]{"*", jsonType, list}, err
	})
	asText := handle(func(ctx context.Context, by auth.Caller, _ *struct{}) (*publicReply[[]byte], error) {
		list, err := e.List(ctx, by)
		text := []byte{}
		for _, address := range list.Data {
			text = append(text, address.IP+"\n"...)
		}
		return &publicReply[[]byte]{"*", "text/plain; charset=utf-8", text}, err
	})
	asText.spec.OperationID = "listEgressIPsAsText"
	asText.spec.Responses = map[string]*huma.Response{
		"200": {Description: "OK", Content: map[string]*huma.MediaType{"text/plain": {}}},
	}
	return []route{
		{"GET " + egressPath, service.OpListEgressIPs, "List the addresses that webhooks come from", asJSON},
		{"GET " + egressPath + ".txt", service.OpListEgressIPs, "The same addresses, one on each line", asText},
		{"PUT " + egressPath, service.OpPutEgressIPs, "Replace the list, and tell the tenants", withBody(e.Put)},
	}
}

// statusReply is an answer whose status depends on the request.
type statusReply[T any] struct {
	Status int
	Body   T
}

func cancellationRoutes(c service.Cancellations) []route {
	const path, maxBodyBytes = "/v1/cancellations", 256 << 10
	type cancelReply = statusReply[service.Cancellation]
	create := func(ctx context.Context, by auth.Caller, in *justBody[service.CancelOptions]) (*cancelReply, error) {
		made, err := c.Create(ctx, by, in.Body)
		if in.Body.DryRun {
			return &cancelReply{http.StatusOK, made}, err
		}
		return &cancelReply{created, made}, err
	}
	return []route{
		{"POST " + path, service.OpCreateCancellation, "Cancel events, or count what that would cover",
			handle(create).status(created).alsoStatus(http.StatusOK, "A dry run").maxBody(maxBodyBytes).
				tenant("Without it, every tenant's events are covered.")},
		{"GET " + path, service.OpListCancellations, "List cancellations", withInput(c.List).owned()},
		{"GET " + path + "/{id}", service.OpGetCancellation, "Get a cancellation", withID(c.Get).owned()},
		{"DELETE " + path + "/{id}", service.OpUndoCancellation, "Undo a cancellation, and send what it had cancelled",
			withInput(c.Undo).owned()},
	}
}

// broadcastBody describes, for the OpenAPI document alone, what a broadcast takes.
type broadcastBody struct {
	_ struct{} `additionalProperties:"true"`

	EventFields
	TenantPrefix string `json:"tenant_prefix,omitempty" doc:"Only the tenants whose ids start with this."`
}

func broadcastRoutes(svc *service.Service) []route {
	const path = "/v1/broadcasts"
	b := svc.Broadcasts
	start := func(ctx context.Context, by auth.Caller, in struct{ RawBody []byte }) (service.Broadcast, error) {
		return b.Start(ctx, by, in.RawBody)
	}
	return []route{
		{"POST " + path, service.OpCreateBroadcast, "Publish an event for every tenant",
			describedAs[broadcastBody](withInput(start)).status(accepted).maxBody(svc.MaxEventBytes() + service.MaxRequestBytes)},
		{"GET " + path, service.OpListBroadcasts, "List broadcasts, newest first", withInput(b.List)},
		{"GET " + path + "/{id}", service.OpGetBroadcast, "Get a broadcast's progress", withID(b.Get)},
		{"DELETE " + path + "/{id}", service.OpCancelBroadcast, "Stop a broadcast", withID(b.Cancel)},
	}
}

func deadLetterRoutes(svc *service.Service) []route {
	const letterPath = deadPath + "/{id}"
	d := svc.DeadLetters
	// There is room for a corrected event with every character escaped.
	maxCorrectionBytes := service.MaxRequestBytes + len(`\u0000`)*svc.MaxEventBytes()
	return []route{
		{"GET " + deadPath, service.OpListDeadLetters, "List dead letters, newest first", withInput(d.List).owned()},
		{"GET " + letterPath, service.OpGetDeadLetter, "Get a dead letter, with its bytes", withID(d.Get).owned()},
		{"POST " + letterPath + "/resend", service.OpResendDeadLetter, "Send a dead letter again",
			withIDAndOptions(d.Resend).status(accepted).maxBody(maxCorrectionBytes).owned()},
		{"POST " + letterPath + "/dismiss", service.OpDismissDeadLetter, "Dismiss a dead letter", action(d.Dismiss).owned()},
		{"DELETE " + letterPath + "/payload", service.OpEraseDeadLetter, "Erase a dead letter's bytes",
			deletion(d.ErasePayload).owned()},
		{"POST " + deadPath + "/resend", service.OpResendDeadLetters, "Send many dead letters again",
			withBody(d.ResendAll).status(accepted).owned()},
		{"POST " + deadPath + "/dismiss", service.OpDismissDeadLetters, "Dismiss many dead letters", withBody(d.DismissAll).owned()},
	}
}
