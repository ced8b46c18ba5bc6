// Package traffic makes events and offers them to the service.
//
// An event's number decides its id and its data, so a receiver in another
// process can tell whether the bytes are those that were sent. Events go out
// one batch at a time, and a batch with no clear answer is sent again before
// the next, so they reach the service in the order of their numbers.
package traffic
