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

// worstRow is one of the worst endpoints, with what the database and the history add.
type worstRow struct {
	service.WorstEndpoint
	URL, State string
	Hour       service.Period
}

// showCluster leaves out what the database or the history cannot say, since it is needed most when they are down.
func showCluster(v *visit) error {
	cluster, err := v.service.Operator.Cluster(v.ctx, v.caller)
	if err != nil {
		return err
	}
	for _, node := range cluster.Nodes {
		slices.Sort(node.Partitions)
	}
	details := clusterDetails{Cluster: cluster, Paused: valueOf(cluster.SendingPaused)}
	databaseUp, historyUp := true, true // a store that has failed is not asked again
	for _, worst := range cluster.Worst {
		row := worstRow{WorstEndpoint: worst, State: string(worst.Health)}
		if databaseUp {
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

type tenantList struct {
	service.Page[service.TenantSummary]
	Prefix string
}

func listTenants(v *visit) error {
	query := service.TenantQuery{PageQuery: v.pageQuery(longPageRows), Prefix: v.field("prefix")}
	found, err := v.service.Tenants.List(v.ctx, v.caller, query)
	return show(v, "tenants", view[tenantList]{
		Title: "Tenants", Section: "tenants", Problem: v.problemOf(err), Data: tenantList{found, query.Prefix},
	})
}
