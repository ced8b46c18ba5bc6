package portal

import (
	"slices"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// clusterDetails is the data of the cluster's page.
type clusterDetails struct {
	service.Cluster
	Paused    bool
	WorstRows []worstRow
}

// Away returns the partitions whose nodes are outside their home regions.
func (c clusterDetails) Away() (partitions []int32) {
	for _, l := range c.Loads {
		if l.Away {
			partitions = append(partitions, l.Partition)
		}
	}
	return partitions
}

// IsMoving reports whether any endpoint is.
func (c clusterDetails) IsMoving() bool { return valueOf(c.MovingEndpoints) > 0 }

// ManyDeadLetters reports whether there are more than were counted.
func (c clusterDetails) ManyDeadLetters() bool {
	return valueOf(c.OpenDeadLetters) >= service.MaxCountedDeadLetters
}

// worstRow is one of the worst endpoints, with what the database and the history add.
type worstRow struct {
	service.WorstEndpoint
	URL, State string
	Hour       service.Period
}

// showCluster leaves out what the database or the history cannot say, since it is needed most when they are down.
func showCluster(v *visit) error {
	switch may := abilitiesOf(v.caller); { // it is where everybody starts
	case !may.Cluster && may.Tenants:
		return v.redirect(operatorPrefix + "/tenants")
	case !may.Cluster:
		return v.redirect(operatorPrefix + "/broadcasts")
	}
	cluster, err := v.service.Operator.Cluster(v.ctx, v.caller)
	if err != nil {
		return err
	}
	details := clusterDetails{Cluster: cluster, Paused: valueOf(cluster.SendingPaused)}
	for _, node := range cluster.Nodes {
		slices.Sort(node.Partitions)
		if cluster.SendingPaused == nil && node.SendingPaused { // the nodes know it without the database
			details.Paused = true
		}
	}
	databaseUp, historyUp := cluster.SendingPaused != nil, true // a store that has failed is not asked again
	for _, worst := range cluster.Worst {
		row := worstRow{WorstEndpoint: worst, State: string(worst.Health)}
		if databaseUp && service.OpGetEndpoint.Allows(v.caller) {
			e, err := v.service.Endpoints.Get(v.ctx, v.caller, worst.ID)
			databaseUp = unlessNotFound(err) == nil
			row.URL = addressOf(e)
			if err == nil && e.Status != model.StatusEnabled {
				row.State = string(e.Status)
			}
		}
		if databaseUp && historyUp {
			stats, err := v.stats(worst.ID, "minute")
			historyUp = unlessNotFound(err) == nil
			row.Hour = stats.Total
		}
		details.WorstRows = append(details.WorstRows, row)
	}
	return show(v, "cluster", view[clusterDetails]{Title: "Cluster", Section: "cluster", Data: details})
}
