// Package rig runs the processes of a load test: real hooklane binaries, a
// receiver farm, and a DNS server for the farm's names. They listen on loopback
// only, and Close removes their files and topics.
//
// It reaches Hooklane as an operator can: by flags, the API, /metrics and the
// public topics. On Linux the children die even if this process is killed.
package rig
