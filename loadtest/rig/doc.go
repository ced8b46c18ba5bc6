// Package rig runs the processes of a load test: real hooklane binaries, a
// receiver farm, and a DNS server for the farm's names. They listen on loopback
// or in network namespaces of their own, and Close removes their files, topics and database. Services adds a
// Kafka, of one broker or three, and a PostgreSQL that a run may stop.
// With a Remote, it drives a
// deployment and farms that others have started.
//
// It reaches Hooklane as an operator can: by flags, the API, /metrics and the
// public topics. On Linux the children, but not the Services, die even if this
// process is killed.
package rig
