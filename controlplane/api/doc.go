// Package api serves the REST API and its OpenAPI document.
//
// It decides nothing. Each route in routes.go decodes a request, calls one method of package service, and encodes the
// result. The package adds only what is about HTTP: headers, statuses, limits on bodies, and the shape of an error.
//
// The huma library decodes requests and writes the OpenAPI document, both from the tags of the service's types.
// Publishing bypasses it, since an event's bytes must not be decoded and encoded again.
package api
