package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/task"
)

// Partitions holds the commands that place endpoints.
type Partitions struct {
	Grow growPartitions `cmd:"" help:"Add partitions, and move their share of the endpoints to them."`
	Move moveEndpoint   `cmd:"" help:"Move an endpoint to another partition, with all that waits for it."`
}

const (
	movePollInterval = 250 * time.Millisecond
	// stalledAfter is how long a move may show no progress before the command says what may hold it up.
	stalledAfter = 10 * time.Second
	stalledNote  = "Still waiting. A move needs a node for both of its partitions and a recorder, " +
		"and ends only when its attempts in flight have. See `hooklane cluster status`."
)

type growPartitions struct {
	Count  int32  `arg:"" placeholder:"N" help:"How many partitions there should be in all."`
	Region string `placeholder:"NAME" help:"The home of the new partitions. By default they are divided between the regions as the old ones are."`
	NoWait bool   `help:"Return once the partitions are added."`
	Flags
}

// Help is kong's hook for the text above the flags.
func (*growPartitions) Help() string {
	return "Publishing and sending go on meanwhile. So do the moves if the command is interrupted: run it again to follow them."
}

func (g *growPartitions) Run(ctx context.Context, c *Console, api *client.Client) error {
	body := members{"partitions": fmt.Append(nil, g.Count)}
	if g.Region != "" {
		body["region"] = gjson.AppendJSONString(nil, g.Region)
	}
	progress, err := api.Call(ctx, http.MethodPost, "/v1/partitions/grow", body.encode())
	if err == nil && !g.NoWait {
		bar := c.Progress(max(1, progress.Get("total").Int()), progressbar.OptionShowCount(), progressbar.OptionSetDescription("endpoints"))
		progress, err = followMoves(ctx, c, api, "/v1/partitions", func(p gjson.Result) bool {
			if seen := p.Get("seen").Int(); seen > 0 {
				_ = bar.Set64(min(seen-p.Get("moving").Int(), bar.GetMax64()-1))
			}
			return p.Get("settled").Bool()
		})
		_ = bar.Clear()
	}
	if err != nil {
		return err
	}
	state := "every endpoint is in its place"
	if !progress.Get("settled").Bool() {
		state = "endpoints are moving"
	}
	return c.result(g.JSON, progress, "There are %d partitions, and %s.", progress.Get("partitions").Int(), state)
}

type moveEndpoint struct {
	Endpoint id   `arg:"" help:"The endpoint's id."`
	To       *int `placeholder:"PARTITION" help:"By default, the quietest partition of the quietest node."`
	NoWait   bool `help:"Return once the move has begun."`
	Flags
}

func (m *moveEndpoint) Run(ctx context.Context, c *Console, api *client.Client) error {
	body := members{}
	if m.To != nil {
		body["partition"] = fmt.Append(nil, *m.To)
	}
	path := m.Endpoint.under("/v1/webhook_endpoints")
	placement, err := api.Call(ctx, http.MethodPost, path+"/move", body.encode())
	wanted := destinationOf(placement)
	if err == nil && !m.NoWait {
		placement, err = followMoves(ctx, c, api, path+"/placement", func(p gjson.Result) bool { return !p.Get("moving").Bool() })
	}
	if err != nil {
		return err
	}
	state, partition := "is in", destinationOf(placement)
	if partition != wanted {
		return fmt.Errorf("another move has taken the endpoint to partition %d", partition)
	}
	if placement.Get("moving").Bool() {
		state = "is moving to"
	}
	return c.result(m.JSON, placement, "%s %s partition %d.", placement.Get("endpoint_id").Str, state, partition)
}

// destinationOf returns where an endpoint is when all its moves have ended.
func destinationOf(placement gjson.Result) int64 {
	if next := placement.Get("next_partition"); next.Type == gjson.Number {
		return next.Int()
	}
	return placement.Get("partition").Int()
}

// followMoves asks for a path until isDone says so of the answer. It waits out an API that is unavailable.
func followMoves(
	ctx context.Context, c *Console, api *client.Client, path string, isDone func(gjson.Result) bool,
) (gjson.Result, error) {
	last, changed := "", time.Now()
	for {
		answer, err := api.Get(ctx, path)
		switch {
		case err != nil && client.StatusOf(err) != http.StatusServiceUnavailable:
			return answer, fmt.Errorf("%w; the moves go on", err)
		case err == nil && isDone(answer):
			return answer, nil
		case answer.Raw != last:
			last, changed = answer.Raw, time.Now()
			if reason := answer.Get("waiting_for").Str; reason != "" {
				c.note("Waiting for %s.", reason)
			}
		case time.Since(changed) > stalledAfter:
			c.note(stalledNote)
			changed = time.Now().Add(time.Minute) // it need not be said often
		}
		if task.Sleep(ctx, movePollInterval) != nil {
			return answer, errors.New("interrupted; the moves go on, and `hooklane cluster status` counts them")
		}
	}
}
