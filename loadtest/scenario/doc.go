// Package scenario holds the load tests, and the steps that they share.
//
// Every run measures the wire floor, starts the service, plays its scenario,
// heals the receivers, drains, and only then counts. Whatever else a scenario
// checks, nothing may be lost, altered or badly signed. The fields of a
// scenario are its flags, and their defaults are its full size.
package scenario
