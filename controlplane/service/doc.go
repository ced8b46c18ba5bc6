// Package api serves Hooklane's HTTP API: events in, their history out, and the
// management of endpoints and tenants.
//
// Every request passes one gate, which knows each route's scope, and ties a tenant's
// credentials to that tenant. To them, another tenant's object does not exist.
//
// A 202 means that the events are durable on the events topic, byte for byte as
// they were sent. A 2xx from a management call means that any event published
// afterwards is routed with the change. Every error has one shape, and quotes no
// payload, secret or URL.
//
// The package dials no receiver. A ping goes to a node on the deliveries topic,
// and its result comes back on the replies topic.
package service
