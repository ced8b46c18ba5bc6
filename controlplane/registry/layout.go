package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"hooklane/controlplane/internal/database"
	"hooklane/internal/model"
)

// ErrTooFewPartitions refuses a region for which no partition is left.
var ErrTooFewPartitions = errors.New("each region needs a partition of its own, and all are taken: add some with " +
	"`hooklane partitions grow`")

// layout is the partitions of the deliveries topic that endpoints are put in.
type layout struct {
	first    int32       // how many there were before any were added; see model.HashedPlacement
	homes    model.Homes // one for each
	revision int64       // zero until partitions are added or a region is used
}

func loadLayout(ctx context.Context, db database.Conn) (l layout, err error) {
	into := []any{&l.first, database.JSON{Of: &l.homes}, &l.revision}
	err = database.Row(ctx, db, into, `SELECT first_partitions, homes, homes_revision FROM registry`)
	if l.homes == nil {
		l.homes = make(model.Homes, l.first)
	}
	return l, err
}

// layout reads the layout once in a transaction.
func (tx *transaction) layout(ctx context.Context) (*layout, error) {
	if tx.loadedLayout == nil {
		l, err := loadLayout(ctx, tx)
		if err != nil {
			return nil, err
		}
		tx.loadedLayout = &l
	}
	return tx.loadedLayout, nil
}

func (l *layout) config() model.Config {
	return model.Config{Kind: model.ConfigHomes, Revision: l.revision, Homes: l.homes}
}

func (tx *transaction) saveLayout(ctx context.Context, l *layout) error {
	supersedes := l.revision
	l.revision, tx.places = tx.nextRevision(), true
	tx.Exec(ctx, `UPDATE registry SET homes = $1, homes_revision = $2`, database.JSON{Of: l.homes}, l.revision)
	return tx.enqueue(ctx, l.config(), supersedes)
}

// pick spreads endpoints evenly over a region's partitions. Its hash changes with their count, so each growth
// takes its share from every older partition.
func (l *layout) pick(endpointID, region string) int32 {
	partitions := l.homes.PartitionsFor(region)
	return partitions[xxhash.Sum64String(endpointID+"/"+strconv.Itoa(len(l.homes)))%uint64(len(partitions))]
}

// placeNew gives a new endpoint its partition. It leaves that to the hash where the hash will do.
func (l *layout) placeNew(ctx context.Context, db database.Conn, e *Endpoint) error {
	e.placement = nil
	if l.revision == 0 {
		return nil
	}
	region, err := regionOf(ctx, db, e.Tenant)
	if region != "" || len(l.homes) != int(l.first) {
		e.placement = &model.Placement{Partition: l.pick(e.ID, region)}
	}
	return err
}

// Home is a tenant's region.
type Home struct {
	Region string
	Only   bool // no other region may send for the tenant

	tenant string
}

// HomesOf returns the homes of those of some tenants that have one.
func (r *Registry) HomesOf(ctx context.Context, tenants ...string) (map[string]Home, error) {
	return homesOf(ctx, r.ready, tenants...)
}

func homesOf(ctx context.Context, db database.Conn, tenants ...string) (map[string]Home, error) {
	if len(tenants) == 0 {
		return nil, nil
	}
	in, args := database.In(tenants)
	fields := func(h *Home) []any { return []any{&h.tenant, &h.Region, &h.Only} }
	rows, err := database.List(ctx, db, fields, `SELECT id, region, region_only FROM tenants WHERE region <> '' AND id`+in, args...)
	homes := map[string]Home{}
	for _, h := range rows {
		homes[h.tenant] = h
	}
	return homes, err
}

func regionOf(ctx context.Context, db database.Conn, tenant string) (string, error) {
	homes, err := homesOf(ctx, db, tenant)
	return homes[tenant].Region, err
}

// PlacementOf returns where an endpoint's deliveries are written.
func (r *Registry) PlacementOf(e *Endpoint) model.Placement {
	return e.placementIn(r.firstPartitions.Load())
}

func (e *Endpoint) placementIn(firstPartitions int32) model.Placement {
	if e.placement == nil {
		return model.HashedPlacement(e.ID, firstPartitions)
	}
	return *e.placement
}

// addRegion gives a region its share of the partitions: first those that have no home, and then some of the regions
// that have the most. The first region takes only half, so that the second need not take any from it.
// It reports whether it has taken any from others.
func (l *layout) addRegion(region string) (tookFromOthers bool, _ error) {
	regions := len(l.homes.Regions()) + 1
	if regions > len(l.homes) {
		return false, ErrTooFewPartitions
	}
	l.homes = slices.Clone(l.homes)
	counts := map[string]int{}
	for _, home := range l.homes {
		counts[home]++
	}
	for range max(1, len(l.homes)/max(2, regions)) {
		donor := ""
		if counts[""] == 0 {
			others := slices.DeleteFunc(l.homes.Regions(), func(r string) bool { return r == region })
			donor = slices.MaxFunc(others, func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
			tookFromOthers = true
		}
		l.homes[slices.Index(l.homes, donor)] = region
		counts[donor]--
	}
	return tookFromOthers, nil
}

// changeRegion follows a tenant's saved change of region. A region has partitions for as long as a tenant names it.
func (tx *transaction) changeRegion(ctx context.Context, tenant, from, to string) error {
	l, err := tx.layout(ctx)
	if err != nil {
		return err
	}
	before := slices.Clone(l.homes)
	inUse, err := database.Value[bool](ctx, tx, `SELECT EXISTS (SELECT 1 FROM tenants WHERE region = $1 AND region <> '')`, from)
	if err != nil {
		return err
	}
	for p := range l.homes {
		if !inUse && l.homes[p] == from {
			l.homes[p] = ""
		}
	}
	if to != "" && !slices.Contains(l.homes, to) {
		displaces, err := l.addRegion(to)
		if err == nil && displaces {
			// Tenants that are held to their region get nothing until they have moved, so they do not wait for the others.
			tx.Exec(ctx, `INSERT INTO placement_jobs (tenant, position, last, grown_from, total, seen, moved)
				SELECT id, 0, $1, 0, 0, 0, 0 FROM tenants WHERE region <> '' AND region_only
				ON CONFLICT (tenant) DO UPDATE SET position = 0, last = excluded.last`, tx.revision)
			err = tx.startJob(ctx, placementJob{})
		}
		if err != nil {
			return err
		}
	}
	if !slices.Equal(before, l.homes) {
		err = tx.saveLayout(ctx, l)
	}
	if to == "" || err != nil {
		return err
	}
	// The first step is taken at once, which for most tenants is all.
	job := placementJob{tenant: tenant, last: tx.revision}
	return tx.stepJob(ctx, &job)
}

// alignLayout makes the database's layout that of the topics. Without a marker they may be new, and have another count.
// More partitions are then a growth, since only the config topic may have been lost. Fewer, or a move to one machine,
// start the layout afresh.
func (r *Registry) alignLayout(ctx context.Context, topic *topicState) error {
	l, err := loadLayout(ctx, r.db)
	afresh := topic.marker == nil && (l.first == 0 || len(l.homes) > int(r.cfg.Partitions) || r.cfg.Broker == nil)
	if err == nil && afresh && l.first != 0 {
		err = r.forgetPlacements(ctx)
	}
	if err != nil {
		return r.db.Named(err)
	}
	_, err = r.db.write(ctx, func(ctx context.Context, tx *transaction) error {
		l, err := tx.layout(ctx)
		switch {
		case err != nil:
			return err
		case topic.marker != nil && l.first == 0:
			l.first = topic.marker.Partitions
			tx.Exec(ctx, `UPDATE registry SET first_partitions = $1`, l.first)
		case afresh:
			tx.resetLayout(ctx, l, r.cfg.Partitions)
		case topic.marker == nil && len(l.homes) < int(r.cfg.Partitions):
			if err := tx.addPartitions(ctx, l, r.cfg.Partitions, "", 0); err != nil {
				return err
			}
		}
		r.firstPartitions.Store(l.first)
		if count := max(len(l.homes), int(l.first)); count > int(r.cfg.Partitions) {
			return fmt.Errorf("topic %s was made for a partition count of %d, not %d: start with --partitions %[2]d",
				r.cfg.Names.Config, count, r.cfg.Partitions)
		}
		if topic.marker == nil && r.cfg.Broker != nil {
			return tx.addMissingRegions(ctx, l)
		}
		return nil
	})
	return err
}

// forgetPlacements changes endpoints without new revisions, which is safe only while no node has read their records.
func (r *Registry) forgetPlacements(ctx context.Context) error {
	const revisionsPerWrite = 20_000
	last, err := database.Value[int64](ctx, r.db, `SELECT guarded_revision FROM registry`)
	for from := int64(0); from < last && err == nil; from += revisionsPerWrite {
		err = r.db.Exec(ctx, `UPDATE endpoints SET placement = 'null', move_revision = 0, next_partition = NULL
			WHERE created_revision > $1 AND created_revision <= $2 AND status <> 'deleted' AND placement <> 'null'`, from, from+revisionsPerWrite)
	}
	return err
}

func (tx *transaction) resetLayout(ctx context.Context, l *layout, partitions int32) {
	if l.first != 0 {
		tx.Exec(ctx, `DELETE FROM outbox WHERE kind IN ($1, $2)`, model.ConfigEndpoint, model.ConfigHomes)
		tx.Exec(ctx, `DELETE FROM placement_jobs`)
	}
	*l = layout{first: partitions, homes: make(model.Homes, partitions)}
	tx.Exec(ctx, `UPDATE registry SET first_partitions = $1, homes = 'null', homes_revision = 0, guarded_revision = 0`, partitions)
}

// addPartitions starts the job that moves their share of so many endpoints to the new partitions.
func (tx *transaction) addPartitions(ctx context.Context, l *layout, count int32, region string, endpoints int64) error {
	before := len(l.homes)
	had := map[string]int{}
	for _, home := range l.homes {
		had[home]++
	}
	homes, added := slices.Sorted(maps.Keys(had)), map[string]int{}
	for len(l.homes) < int(count) {
		// The next goes to the region that has grown least for its size.
		home := slices.MinFunc(homes, func(a, b string) int { return cmp.Compare((2*added[a]+1)*had[b], (2*added[b]+1)*had[a]) })
		added[home]++
		l.homes = append(l.homes, cmp.Or(region, home))
	}
	return cmp.Or(tx.saveLayout(ctx, l), tx.startJob(ctx, placementJob{grownFrom: int32(before), total: endpoints}))
}

func (tx *transaction) addMissingRegions(ctx context.Context, l *layout) error {
	regions, err := database.Column[string](ctx, tx, `SELECT DISTINCT region FROM tenants WHERE region <> '' ORDER BY 1`)
	regions = slices.DeleteFunc(regions, func(region string) bool { return slices.Contains(l.homes, region) })
	if len(regions) == 0 {
		return err
	}
	for _, region := range regions {
		if _, err := l.addRegion(region); err != nil {
			return fmt.Errorf("tenants name the region %s, but the topics have fewer partitions than there are regions", region)
		}
	}
	return cmp.Or(tx.saveLayout(ctx, l), tx.startJob(ctx, placementJob{}))
}
