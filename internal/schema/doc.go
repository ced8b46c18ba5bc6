// Package schema turns records that were written against a schema registry into JSON.
//
// # The problem
//
// An Avro or Protobuf record names its schema by an id, and cannot be read without it. The registry that has the
// schema may be down, and that must neither lose the record nor hold up the topics that need no registry.
//
// # Invariants
//
//   - Ready and Decode never wait for the registry. A reader asks Ready first, and keeps a record until it is.
//   - A record is unusable only if it is damaged, or if the registry itself says that its schema does not exist.
//     Any other failure is an outage, however long it lasts.
//   - A record is read with the schema that it was written with. So it always gives the same bytes, whatever
//     versions follow.
//   - Decoding takes time and memory in proportion to the record and to the limit on its JSON.
//
// frame.go finds a record's schema id, registry.go caches the schemas, and fetch.go asks for them. avro.go and
// protobuf.go make the JSON.
package schema
