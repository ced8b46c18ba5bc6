package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
)

const replaysPath = "/v1/replays"

var replayJob = jobKind{"replay", replaysPath, func(job gjson.Result) string {
	counts := fmt.Sprintf("%d scanned, %d sent, %d expired", job.Get("scanned").Int(), job.Get("sent").Int(),
		job.Get("expired").Int())
	if cancelled := job.Get("cancelled").Int(); cancelled > 0 {
		counts += fmt.Sprintf(", %d left out as cancelled", cancelled)
	}
	return counts
}}

// Replay sends a window of events again.
type Replay struct {
	Endpoint     id        `arg:"" help:"An endpoint's id. With the admin key, all covers every endpoint, or those of --tenant."`
	Since        timeFlag  `required:"" placeholder:"TIME" help:"Where the window begins: a time, or how long ago, such as 2h."`
	Until        *timeFlag `placeholder:"TIME" help:"Where it ends. By default, now."`
	Type         listFlag  `placeholder:"TYPE" help:"Only these event types, or patterns such as order.*. Repeatable."`
	DeliveredToo bool      `help:"Also send what was delivered, not only what failed, is pending or was missed."`
	LastError    string    `placeholder:"KIND" help:"Only deliveries whose last attempt had this error, such as dns or timeout."`
	Detach       bool      `help:"Start the replay, and do not wait for it."`
	TenantFlags
}

// Run is kong's hook.
func (r *Replay) Run(ctx context.Context, c *Console, api *client.Client) error {
	job, err := r.start(ctx, api)
	if err != nil {
		return err
	}
	return replayJob.finish(ctx, c, api, job, r.Detach, r.JSON)
}

func (r *Replay) start(ctx context.Context, api *client.Client) (gjson.Result, error) {
	request := struct {
		From       string   `json:"from"`
		To         string   `json:"to,omitempty"`
		OnlyFailed bool     `json:"only_failed"`
		Error      string   `json:"error,omitempty"`
		Types      []string `json:"types,omitempty"`
	}{From: formatTime(r.Since.at), Types: r.Type.items, OnlyFailed: !r.DeliveredToo, Error: r.LastError}
	end := time.Now()
	if r.Until != nil {
		end, request.To = r.Until.at, formatTime(r.Until.at)
	}
	if !r.Since.at.Before(end) {
		return gjson.Result{}, fmt.Errorf("--since is %s, but must be in the past, and before --until", request.From)
	}
	path := r.Endpoint.under(endpointsPath) + "/replay"
	if strings.EqualFold(string(r.Endpoint), "all") {
		path = replaysPath
	}
	body, _ := json.Marshal(request) // of strings and a boolean
	return api.Call(ctx, http.MethodPost, path, body)
}

// Replays holds the commands about the replays that have been started.
type Replays struct {
	List   listReplays  `cmd:"" help:"List replays, newest first."`
	Cancel cancelReplay `cmd:"" help:"Stop a replay."`
}

type listReplays struct {
	Endpoint *id `placeholder:"ID" help:"Only those to this endpoint."`
	Status   *id `placeholder:"STATUS" help:"running, completed, cancelled or failed."`
	TenantFlags
}

func (l *listReplays) Run(ctx context.Context, c *Console, api *client.Client) error {
	query := queryOf(map[string]*id{"endpoint": l.Endpoint, "status": l.Status})
	return c.table(l.JSON, "replays", api.Rows(ctx, replaysPath, query),
		column{"ID", "id"}, column{"STARTED", "created_at"}, column{"STATUS", "status"}, column{"TENANT", "tenant"},
		column{"ENDPOINT", "endpoint_id"}, column{"FROM", "from"}, column{"TO", "to"},
		column{"SENT", "sent"}, column{"OF", "total"})
}

type cancelReplay struct {
	ID id `arg:"" help:"The replay's id."`
	TenantFlags
}

func (r *cancelReplay) Run(ctx context.Context, c *Console, api *client.Client) error {
	return replayJob.cancel(ctx, c, api, r.ID, r.JSON)
}
