// Package contract gives each endpoint an event in the payload format that it asked for:
// in its version, thin or with chosen fields, and only if its filter takes it.
//
// Intake, replays, tests and dry runs all come through [Event.Fill], so none of
// them can send what another would hold back. A payload format depends only on the event's
// content, the catalog and the endpoint: nothing here does I/O or reads a clock.
//
// What an endpoint's gateway needs around that comes last, at each attempt: a CloudEvent, a template's
// value or a place in a batch. See [Render].
//
// JSON is sliced and joined, never decoded and encoded again, so a value that no
// step touches keeps its bytes. Only filters, templates and schemas see a decoded copy. No
// message quotes a value of the event.
package contract
