package rig

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/loadtest/traffic"
)

// An import of ten million endpoints takes an hour, so this file writes them straight to where they are kept.

// firstPlantedRevision is past the API's.
const firstPlantedRevision = 1 << 32

// planter makes endpoints, two for every other tenant.
type planter struct {
	*Rig
	sealer *seal.Sealer
	first  int
}

func (r *Rig) newPlanter(first int) (planter, error) {
	sealer, err := seal.New(r.masterKey)
	return planter{r, sealer, first}, err
}

func (p planter) endpoint(number int) (c model.Config, err error) {
	id := model.NewID(model.EndpointPrefix, time.Now())
	c = model.Config{Kind: model.ConfigEndpoint, ID: id, Revision: firstPlantedRevision + int64(number)}
	c.Endpoint = &model.Endpoint{
		Tenant: p.Tenants.Of(number - (number-p.first)%3/2), Status: model.StatusEnabled,
		Events: []string{traffic.EventType}, Renewed: c.Revision,
	}
	target := model.Target{URL: p.Farms.Of(number).URL(number), Signing: model.Signing{Secret: model.NewSecret().String()}}
	c.Endpoint.Target, err = p.sealer.SealTarget(c.ID, target)
	return c, err
}

// PlantEndpoints writes endpoints to the config topic. The API must be stopped for good.
func (r *Rig) PlantEndpoints(ctx context.Context, from, to int) error {
	p, err := r.newPlanter(from)
	if err != nil {
		return err
	}
	var out stream.RecordBuffer
	for number := from; number < to; number++ {
		c, err := p.endpoint(number)
		if err != nil {
			return err
		}
		value, err := c.Encode()
		if err != nil {
			return err
		}
		out.Add(r.cluster.names.Config, string(c.Key()), func(dst []byte) []byte { return append(dst, value...) })
		if out.Bytes() > 192<<10 || number == to-1 {
			if err := out.Flush(ctx, r.cluster.stream); err != nil {
				return err
			}
		}
	}
	return nil
}

const plantedColumns = `id tenant external_id description target settings status disabled_reason health health_ms
	created_ms created_revision renewed_revision revision`

// row returns an endpoint's plantedColumns. Of each hundred endpoints one is failing, and one is disabled.
func (p planter) row(number int) ([]any, error) {
	c, err := p.endpoint(number)
	status, health := model.StatusEnabled, model.Healthy
	switch number % 100 {
	case 10:
		health = model.Failing
	case 20:
		status = model.StatusDisabled
	}
	return []any{
		c.ID, c.Endpoint.Tenant, strconv.Itoa(number), "", c.Endpoint.Target, `{"events":["` + traffic.EventType + `"]}`,
		string(status), "", string(health), 0, time.Now().UnixMilli(), c.Revision, c.Revision, c.Revision,
	}, err
}

// PlantRows writes endpoints to the database. The API must be stopped until RebuildConfig has run.
func (r *Rig) PlantRows(ctx context.Context, from, to int) error {
	p, err := r.newPlanter(from)
	if err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, r.database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	rows := pgx.CopyFromSlice(to-from, func(i int) ([]any, error) { return p.row(from + i) })
	if _, err := conn.CopyFrom(ctx, pgx.Identifier{"endpoints"}, strings.Fields(plantedColumns), rows); err != nil {
		return err
	}
	for _, statement := range []string{
		`INSERT INTO applications (tenant, id, uid, position, created_ms, updated_ms)
			SELECT tenant, 'app_0' || substr(id, 4), tenant, revision, created_ms, created_ms FROM endpoints
			WHERE tenant = '` + string(r.Tenants) + `' || external_id ON CONFLICT DO NOTHING`,
		`UPDATE registry SET revision = (SELECT max(revision) FROM endpoints)`,
		`VACUUM ANALYZE`, // as autovacuum would have, while the tables grew
	} {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// RebuildConfig runs hooklane config rebuild.
func (r *Rig) RebuildConfig(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, r.binary, "config", "rebuild",
		"--brokers="+strings.Join(r.config.Brokers, ","), "--topic-prefix="+r.cluster.prefix)
	cmd.Env = append(cleanEnvironment(), "HOOKLANE_MASTER_KEY="+r.masterKey, "HOOKLANE_DATABASE="+r.database)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("config rebuild: %w: %s", err, output)
	}
	return nil
}
