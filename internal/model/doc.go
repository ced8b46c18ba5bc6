// Package model holds the records that Hooklane's parts exchange, and their
// codecs. It does no I/O.
//
// Every stored form starts with its format version. A released form never
// changes meaning: a decoder ignores fields added after it was written, and
// anything more takes a new version. Encoders append to the caller's slice.
package model
