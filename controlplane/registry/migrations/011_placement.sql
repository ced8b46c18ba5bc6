-- +goose Up

ALTER TABLE registry ADD COLUMN first_partitions INTEGER NOT NULL DEFAULT 0; -- before any were added; zero until it is known
ALTER TABLE registry ADD COLUMN homes TEXT NOT NULL DEFAULT 'null';          -- JSON: each partition's region
ALTER TABLE registry ADD COLUMN homes_revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE registry ADD COLUMN audited TEXT NOT NULL DEFAULT 'null';        -- JSON: how far the config topic has been checked

-- An earlier release would publish endpoints without their placements, and tenants without their regions. From the
-- first of those on, this follows revision, so the changes of a release that does not know of it are refused.
ALTER TABLE registry ADD COLUMN guarded_revision BIGINT NOT NULL DEFAULT 0
    CONSTRAINT upgrade_this_process_since_endpoints_have_moved CHECK (guarded_revision = 0 OR guarded_revision >= revision);

ALTER TABLE tenants ADD COLUMN region TEXT NOT NULL DEFAULT '';
ALTER TABLE tenants ADD COLUMN region_only BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX tenants_by_region ON tenants (region) WHERE region <> '';

ALTER TABLE endpoints ADD COLUMN placement TEXT NOT NULL DEFAULT 'null';      -- JSON; null stands for the hash of its id
ALTER TABLE endpoints ADD COLUMN move_revision BIGINT NOT NULL DEFAULT 0;     -- at which its move began; zero unless it is moving
ALTER TABLE endpoints ADD COLUMN next_partition INTEGER;                      -- where it goes when that move has ended
CREATE INDEX endpoints_moving ON endpoints (move_revision) WHERE move_revision > 0;

-- A job goes through a tenant's endpoints, or through all, and moves those that belong elsewhere.
CREATE TABLE placement_jobs (
    tenant     TEXT PRIMARY KEY, -- empty for all
    position   BIGINT  NOT NULL, -- the created_revision of the last endpoint that it has seen
    last       BIGINT  NOT NULL, -- later endpoints were put in the right place at once
    grown_from INTEGER NOT NULL, -- the partitions from this one on are new; zero if none is
    total      BIGINT  NOT NULL,
    seen       BIGINT  NOT NULL,
    moved      BIGINT  NOT NULL
);

-- The addresses that nodes with a region have reported.
CREATE TABLE egress_sources (
    ip      TEXT PRIMARY KEY,
    region  TEXT   NOT NULL,
    seen_ms BIGINT NOT NULL
);

-- A deleted endpoint's revision becomes zero when its record leaves the config topic.
CREATE INDEX endpoints_to_purge ON endpoints (updated_ms) WHERE status = 'deleted' AND revision > 0;

-- These let an operator's list find a few endpoints among millions.
DROP INDEX endpoints_in_trouble;
CREATE INDEX endpoints_in_trouble ON endpoints (tenant, status, health)
    WHERE status = 'disabled' OR status <> 'deleted' AND health = 'failing';
CREATE INDEX endpoints_by_status ON endpoints (status, created_revision) WHERE status <> 'enabled' AND status <> 'deleted';
CREATE INDEX endpoints_by_health ON endpoints (health, created_revision) WHERE health <> 'healthy' AND status <> 'deleted';
CREATE INDEX endpoints_by_external_id_alone ON endpoints (external_id) WHERE external_id <> '' AND status <> 'deleted';
