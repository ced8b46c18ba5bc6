//go:build race

package simulation

// A world runs on one goroutine, so more seeds would show the race detector nothing more.
const defaultSeeds = 4
