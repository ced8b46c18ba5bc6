// Package registry keeps everything that becomes a record on the config topic, which is all that nodes read: endpoints,
// tenants, event types, cancellations, operator keys, the list of egress addresses, and the switch that pauses sending.
// The other tables of the same database are in package store.
//
// A call that changes something returns nil only once the broker has the record. So an event that is published
// after the call is routed with the change. outbox.go explains how, and is the place to start reading.
//
// The database is SQLite for one process, or PostgreSQL for any number of replicas. Replicas hold no state and
// elect no leader. An endpoint's URL and secrets are stored sealed, both here and on the topic.
package registry
