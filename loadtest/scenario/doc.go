// Package scenario holds the load tests, and the steps that they share.
//
// Every run starts the service, plays its scenario, heals the receivers, drains,
// and only then counts. Whatever else a scenario checks, nothing may be lost,
// altered or badly signed. The fields of a scenario are its flags, and their
// defaults are its full size.
//
// A scenario reads like a test: its steps return no errors. The first error of any
// step, or the death of a process, cancels the run and ends the scenario (see run.must).
//
// Chaos, Rolling and Takeover run on a cluster, with a fleet of receivers of
// which a fifth fail. The others run on one node, and measure the wire floor.
package scenario
