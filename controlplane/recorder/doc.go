// Package recorder carries what happens on the topics into the control plane.
//
// [Run] applies the nodes' changes of health and decisions to disable, raises notices, and closes the
// dead letters that have been delivered. [RunHistory] stores events and outcomes. Each is a consumer
// group of its own, so a history store that is down or behind delays no disabling and no mail.
//
// Neither is on the path of a delivery. Each commits an offset only after storing
// what came before it, so a crash repeats work but skips none. At an outcome in
// a newer format, each stops with an error, and leaves that outcome to a newer build.
package recorder
