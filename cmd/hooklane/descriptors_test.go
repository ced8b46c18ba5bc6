package main

import "testing"

func TestListenersAndEgressNeverGetTheStoresDescriptors(t *testing.T) {
	for _, limit := range []int{leastOpenFiles, 4096, 20_000, 1 << 20} {
		for _, wanted := range []int{0, 10, limit, 10 * limit} {
			for _, roles := range [][2]bool{{true, true}, {true, false}, {false, true}} {
				api, node := roles[0], roles[1]
				d := divideDescriptors(limit, api, node, wanted)
				if d.api+d.egress+opsConnections+storeFiles > limit || api && d.api < leastAPIConnections || node && d.egress < 10 {
					t.Errorf("with %d wanted and the roles %v: %+v", wanted, roles, d)
				}
			}
		}
	}
	if d := divideDescriptors(65536, false, true, 0); d.egress != 65536/4*3 {
		t.Errorf("a node alone has %d connections", d.egress)
	}
}
