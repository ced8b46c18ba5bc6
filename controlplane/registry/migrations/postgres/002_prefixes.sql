-- +goose Up

-- A list for a rare prefix goes by the tenant. One for a common prefix goes in order, and may pass millions of others.
CREATE INDEX applications_in_byte_order ON applications (tenant COLLATE "C");
CREATE INDEX applications_with_tenants ON applications (position) INCLUDE (tenant);
CREATE INDEX endpoints_with_tenants ON endpoints (created_revision) INCLUDE (tenant) WHERE status <> 'deleted';
