package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
)

// Cluster holds the commands about the nodes.
type Cluster struct {
	Status clusterStatus `cmd:"" help:"Show the nodes, the backlog, the load of each partition and the worst endpoints. Fails if a partition has no node."`
}

type clusterStatus struct{ Flags }

func (s *clusterStatus) Run(ctx context.Context, c *Console, api *client.Client) error {
	cluster, err := api.Get(ctx, "/v1/cluster")
	if err != nil {
		return err
	}
	if s.JSON {
		err = c.object(true, cluster)
	} else {
		err = showCluster(c, cluster)
	}
	if away := len(cluster.Get("partition_loads.#(away==true)#").Array()); away > 0 {
		c.note("%d partitions are away from their home region. Any tenant that is held to that region gets nothing meanwhile.", away)
	}
	switch unowned := cluster.Get("unowned_partitions.#").Int(); {
	case err != nil:
		return err
	case cluster.Get("backlog.events").Type == gjson.Null: // first, since the nodes then seem silent too
		return errors.New("the API gets no answer from the broker: its log has the cause")
	case cluster.Get("sending_paused").Type == gjson.Null && unowned == 0:
		c.note("The API gets no answer from the database. Deliveries go on, but nothing can be changed.")
	case unowned > 0:
		return fmt.Errorf("%d of %d partitions have no node, so their endpoints get nothing: start one, or read its log",
			unowned, cluster.Get("partitions").Int())
	}
	return nil
}

func showCluster(c *Console, cluster gjson.Result) error {
	figure := func(path string) string { return cmp.Or(textOf(cluster.Get(path)), "unknown") }
	out := c.aligned()
	writeCells(out, "sending paused", figure("sending_paused"))
	writeCells(out, "partitions", figure("partitions"))
	writeCells(out, "without a node", figure("unowned_partitions"))
	writeCells(out, "events to route", figure("backlog.events"))
	writeCells(out, "deliveries to send", figure("backlog.deliveries"))
	writeCells(out, "waiting for a retry", figure("backlog.waiting"))
	writeCells(out, "waiting since", column{fields: "backlog.oldest_waiting_at"}.of(cluster))
	writeCells(out, "failing endpoints", figure("failing_endpoints"))
	writeCells(out, "disabled endpoints", figure("disabled_endpoints"))
	writeCells(out, "moving endpoints", figure("moving_endpoints"))
	writeCells(out, "open dead letters", figure("open_dead_letters"))
	writeCells(out)
	err := cmp.Or(out.Flush(), c.table(false, "nodes", rowsOf(cluster.Get("nodes")),
		column{"NODE", "name"}, column{"RELEASE", "release"}, column{"READY", "ready"}, column{"PARTITIONS", "partitions.#"},
		column{"INTAKE LAG", "intake_lag"}, column{"DISPATCH LAG", "dispatch_lag"}, column{"IN FLIGHT", "in_flight"},
		column{"WAITING", "waiting"}, column{"SEEN", "seen_at"}, column{"REGION", "region"}, column{"PROBLEM", "problem"}))
	// showAny leaves out a table that has no rows.
	showAny := func(field string, columns ...column) error {
		rows := cluster.Get(field)
		if len(rows.Array()) == 0 {
			return nil
		}
		writeCells(out)
		return cmp.Or(out.Flush(), c.table(false, field, rowsOf(rows), columns...))
	}
	return cmp.Or(err,
		showAny("partition_loads", column{"PARTITION", "partition"}, column{"HOME", "region"}, column{"NODE", "node"},
			column{"AWAY", "away"}, column{"ATTEMPTS/S", "attempts_per_second"}, column{"ENDPOINTS IN USE", "lanes"}, column{"IN FLIGHT", "in_flight"},
			column{"WAITING", "waiting"}),
		showAny("worst_endpoints", column{"WORST ENDPOINTS", "id"}, column{"TENANT", "tenant"},
			column{"HEALTH", "health"}, column{"WAITING", "waiting"}),
		showAny("tenants_over_limit", column{"TENANTS OVER A LIMIT", "tenant"},
			column{"LIMIT", "limit"}, column{"NODE", "node"}))
}

func rowsOf(array gjson.Result) iter.Seq2[gjson.Result, error] {
	return func(yield func(gjson.Result, error) bool) {
		array.ForEach(func(_, row gjson.Result) bool { return yield(row, nil) })
	}
}
