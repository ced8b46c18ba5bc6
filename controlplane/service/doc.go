// Package service holds every use case of the control plane as a typed method.
//
// # The problem
//
// The REST API, gRPC, Svix's API and the portal offer the same things. If each checked permissions, counted rate limits
// and wrote the audit log for itself, one of them would sooner or later forget to. So those front ends only decode a
// request, call a method here, and encode the result. The objects that users see are declared here, once.
//
// The methods are grouped by subject, in the fields of Service. Each takes an auth.Caller.
//
// # Invariants
//
//   - Every method goes through run, in call.go. A test calls them all with the zero Caller, and fails if one works.
//   - A caller sees only the tenants in its scope. To a tenant, another tenant's object does not exist.
//   - Every change, and every read of a payload or a secret, is in the audit log.
//   - A successful publish means that the events are durable on the events topic, byte for byte. A successful
//     change means that any event published afterwards is routed with that change.
//   - Every error is an *Error, and quotes no payload, secret or URL. Front ends go by its fields, not by its words.
//   - The package dials no receiver. A ping goes to a node on the deliveries topic, and its result comes back on the
//     replies topic.
//
// # The steps of a call
//
//  1. Admit: count the call toward its tenant's rate limit, check the permission that operations.go gives for it,
//     and count it among the tenant's open calls. A front end also does this before it reads a request's body.
//  2. Check the input against the limits in its struct tags.
//  3. If the call has an idempotency key that has succeeded before, return the stored result.
//  4. Refuse a change at once if the broker is known to be down.
//  5. Do the work, under a context that names the caller and the operation. The registry and the store write those to
//     the audit log in the transaction of each change. Work that changes nothing there calls audit itself.
//  6. Turn any failure into an *Error.
//
// # Adding a field to an endpoint
//
//  1. Store it: in model.Policy or model.Target if nodes need it, and otherwise in registry.Endpoint.
//  2. Accept it: add an Optional field to EndpointChange, with its limits and its documentation as struct tags,
//     and copy it in applyChange (endpoint_change.go). If no other field is an Optional of the same type, also
//     list that type in newSchemas (api/openapi.go).
//  3. Show it: add it to Endpoint, and fill it in showEndpoint (endpoint.go).
//     The REST API, its OpenAPI document, import and export now have the field.
//  4. Add it to the message Webhook in package rpc's .proto file, and to both directions in rpc/convert.go.
//     That package's tests fail until you have.
//  5. If people should set it by hand, add it to the portal's settings form. The CLI takes any text field as it is;
//     a list, a number or a boolean must be named in its fields.go.
package service
