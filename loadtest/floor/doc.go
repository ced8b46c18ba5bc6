// Package floor measures the least CPU that a webhook can cost in Go: sign it,
// write it to a warm TLS connection, and read the answer. There is no queue, no
// parser, no timer for each request and no record of the outcome.
//
// It counts the CPU of the whole calling process, which must be otherwise idle.
package floor
