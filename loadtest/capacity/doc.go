// Package capacity sizes a fleet for a workload.
//
// What a node costs is fitted to runs of the peak scenario. What those runs cannot
// show for another workload, how many connections it keeps open and how often it needs
// a new one, comes from a model of the pool. The rest is arithmetic. Each line of
// a plan says which of these it rests on.
package capacity
