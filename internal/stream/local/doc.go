// Package local keeps a stream in Pebble, for one process on one machine.
//
// A record is synced before Produce returns and before a reader sees it. So is
// a commit before Commit returns. An offset is never used twice.
//
// A topic is one sequence of chunks, each holding records of any of its
// partitions, so a batch costs a few keys however many partitions it touches.
// Chunks are released from the front once every group that has joined the topic
// has committed them and every open reader has passed them. A topic that no
// group reads goes by age. Released chunks are dropped or, in a compacted topic,
// thinned to the last record of each key.
//
// Limits: a group has one member at a time. An uncommitted record keeps the
// later records of all its topic's partitions on disk. Produce pauses while the
// disk is nearly full.
package local
