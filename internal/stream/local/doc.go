// Package local keeps a stream in Pebble, for one process on one machine.
//
// # The problem
//
// One machine should need no broker, and yet run the same code as a cluster. So this package must give Kafka's
// promises of order, durability and committed offsets. Most records are read once and are gone within seconds,
// so both writing a record and dropping it must be cheap.
//
// # Invariants
//
//   - A record is synced before Produce returns and before a reader sees it. So is a commit before Commit returns.
//   - An offset is never used twice, even after a crash or after every record has been dropped.
//   - A record is kept until every group that has joined its topic has committed it, and every open reader has
//     passed it. A topic that no group reads keeps its records for its retention.
//   - Produce waits while the disk is nearly full, because a write that fails would end the process (disk.go).
//
// # The steps
//
// A topic is one numbered sequence of chunks. A chunk is one Pebble value with records of any of the topic's
// partitions. Each chunk has a watermark: its time, and where each partition ended after it (format.go).
//
//  1. Produce hands its records to the one writer, which gives them partitions and offsets, appends them to chunks,
//     and syncs once for all the calls that were waiting. Only then does it wake the readers (produce.go).
//  2. A reader finds its first chunk by a binary search of the watermarks, and reads on from there (reader.go).
//  3. A member is a reader that also stores its group's offsets and bookmarks, in one key for each topic (member.go).
//  4. Every two seconds, a sweep raises each topic's floor past the chunks that nobody needs, and drops their files
//     whole. In a compacted topic it keeps the last record of each key instead (sweep.go).
//
// # The design that was rejected
//
// Each record could have a key of its own, under its partition and offset. A batch would then cost a key for each
// record instead of a few in all. It would also write into as many key ranges as there are partitions, so Pebble
// would rewrite the files as it compacts them, and trimming could not drop them whole.
//
// The price of chunks is that an uncommitted record keeps the later records of all its topic's partitions on disk.
// The other limit is that a group has one member at a time.
package local
