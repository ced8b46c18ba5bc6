// Package svix serves Svix's API, so that Svix's SDKs, and the programs that use them, work against Hooklane.
//
// Like the other front ends, it decodes a request, calls the service and encodes the result. It stores nothing:
//
//	an application   is a tenant, with an id and a uid beside its own id
//	an endpoint      is an endpoint, whose uid is its external_id
//	a message        is an event with a payload, whose eventId is its resource_id
//	a task           is a replay
//
// Where Svix's open-source server and its hosted service differ, it answers so that clients of both work: it takes
// the fields of both, and gives the fields of both. Unlike either, it ignores no field of a body. A field that Hooklane
// cannot honour is refused, since otherwise a caller would be told of a success that it did not ask for.
//
// docs/guides/svix.md lists every difference.
package svix
