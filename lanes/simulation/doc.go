// Package simulation holds only tests. They drive the real scheduler and the
// real retry log through three days on a virtual clock, against generated
// receivers, with owners who pause and fix their endpoints, and with restarts,
// power cuts and, where the log is mirrored, lost disks. TestMoves does the same for several nodes,
// which die and freeze while endpoints move between their partitions. All of it follows from a seed:
//
//	go test ./lanes/simulation -run 'TestThreeDays/seed=17$'
//	go test ./lanes/simulation -seeds 5000
package simulation
