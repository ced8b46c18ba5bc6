-- +goose Up

-- A list for a rare prefix goes by the tenant, and one for a common prefix block by block. See database.Where.ClausesOf.
CREATE INDEX applications_in_byte_order ON applications (tenant COLLATE "C");
CREATE INDEX applications_by_block ON applications ((position / 65536), tenant COLLATE "C") INCLUDE (position);
CREATE INDEX endpoints_by_block ON endpoints ((created_revision / 65536), tenant COLLATE "C") INCLUDE (created_revision)
    WHERE status <> 'deleted';
