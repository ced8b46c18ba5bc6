// Package ledger accounts for every event of a load run. It records each as
// accepted, refused or unknown when it is sent, and what became of it when it
// arrives, so that a loss shows by subtraction.
//
// An event costs 16 bytes and has one endpoint. Times are kept to 10 µs, for
// runs of up to eleven hours.
package ledger
