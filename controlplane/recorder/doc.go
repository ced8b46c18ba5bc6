// Package recorder carries what nodes report on the outcomes topic into the
// registry: changes of health, and decisions to disable an endpoint.
//
// It is never on the path of a delivery. It commits an offset only after storing
// what came before it, so a crash repeats work but skips none. Attempts are most
// of the topic, and are passed over without being decoded.
package recorder
