// Package cli holds the commands that are clients of a running API.
//
// Results go to standard output, as tables or as one JSON object on each line, and
// notes to standard error. No text from the API reaches either unescaped.
//
// Every flag is also a variable, so an endpoint's fields are arguments: as flags,
// the HOOKLANE_SECRET meant for listen would change an endpoint's secret.
package cli
