package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/jsonscan"
)

var broadcastJob = jobKind{"broadcast", "/v1/broadcasts", func(job gjson.Result) string {
	return fmt.Sprintf("event %s is published for %s", job.Get("event_id"),
		english.Plural(int(job.Get("published").Int()), "tenant", ""))
}}

// Broadcast publishes an event for every tenant.
type Broadcast struct {
	eventArguments
	TenantPrefix *string `placeholder:"TEXT" help:"Only for the tenants whose ids start with this."`
	Detach       bool    `help:"Start the broadcast, and do not wait for it."`
	Flags
}

// Run is kong's hook.
func (b *Broadcast) Run(ctx context.Context, c *Console, api *client.Client) error {
	var more string
	if b.TenantPrefix != nil {
		more = `,"tenant_prefix":` + jsonscan.Quote(*b.TenantPrefix)
	}
	job, err := b.publish(c, more, func(event []byte) (gjson.Result, error) {
		return api.Call(ctx, http.MethodPost, broadcastJob.path, event)
	})
	if err != nil {
		return err
	}
	return broadcastJob.finish(ctx, c, api, job, b.Detach, b.JSON)
}

// Broadcasts holds the commands about the broadcasts that have been started.
type Broadcasts struct {
	List   listBroadcasts  `cmd:"" help:"List broadcasts, newest first."`
	Cancel cancelBroadcast `cmd:"" help:"Stop a broadcast. The tenants that it has reached still get the event."`
}

type listBroadcasts struct{ Flags }

func (l *listBroadcasts) Run(ctx context.Context, c *Console, api *client.Client) error {
	return c.table(l.JSON, "broadcasts", api.Rows(ctx, broadcastJob.path, nil),
		column{"ID", "id"}, column{"STARTED", "created_at"}, column{"STATUS", "status"}, column{"TYPE", "event_type"},
		column{"EVENT", "event_id"}, column{"TENANT PREFIX", "tenant_prefix"}, column{"PUBLISHED", "published"})
}

type cancelBroadcast struct {
	ID id `arg:"" help:"The broadcast's id."`
	Flags
}

func (b *cancelBroadcast) Run(ctx context.Context, c *Console, api *client.Client) error {
	return broadcastJob.cancel(ctx, c, api, b.ID, b.JSON)
}
