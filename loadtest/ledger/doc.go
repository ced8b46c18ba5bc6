// Package ledger accounts for every event of a load run. It records each as
// accepted, refused or unknown when it is sent, and what became of it when it
// arrives, so that a loss shows by subtraction.
//
// Each pair of an event and an endpoint costs 16 bytes. An event that fans out goes
// to endpoints in a row, and takes as many numbers, of which the first is its own. Times are kept to 10 µs, for
// runs of up to eleven hours.
package ledger
