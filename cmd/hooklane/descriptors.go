package main

import (
	"fmt"

	"golang.org/x/sys/unix"

	"hooklane/internal/pebblefs"
)

const (
	// storeFiles are kept for the two Pebble databases, SQLite, and the connections to brokers and databases.
	// A store that cannot open a file ends the process.
	storeFiles = 2*pebblefs.MaxOpenFiles + 384

	opsConnections       = 64
	leastAPIConnections  = 128
	maxAPIConnections    = 16 << 10 // each takes memory too
	maxEgressConnections = 200_000

	leastOpenFiles = 1024
)

// descriptors divides the process's limit on open files.
type descriptors struct {
	limit  int
	api    int
	egress int
}

func openFileLimit() (int, error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return 0, fmt.Errorf("read the limit on open files: %w", err)
	}
	if files.Cur < leastOpenFiles {
		return 0, fmt.Errorf("the limit on open files is %d, and must be at least %d: "+
			"raise it with ulimit -n, or LimitNOFILE", files.Cur, leastOpenFiles)
	}
	return int(min(files.Cur, 1<<30)), nil
}

// divideDescriptors gives the stores theirs first. wantEgress is --max-connections, which is cut to what is left.
func divideDescriptors(limit int, api, node bool, wantEgress int) descriptors {
	d := descriptors{limit: limit}
	sockets := limit - storeFiles - opsConnections
	if api {
		d.api = min(sockets, maxAPIConnections)
	}
	if !node {
		return d
	}
	if api {
		d.api = min(d.api, max(leastAPIConnections, sockets/4))
	}
	if wantEgress == 0 {
		wantEgress = min(limit/4*3, maxEgressConnections)
	}
	d.egress = min(wantEgress, sockets-d.api)
	return d
}

// highestSocket is a second line of defence, for sockets that no count covers. The kernel hands out the
// lowest free descriptor, so if egress refuses those above this, the stores always find some.
func (d descriptors) highestSocket() int { return d.limit - storeFiles/4 }
