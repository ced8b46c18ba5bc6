package resolver

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"sync"
)

// readServers returns the name servers of a resolv.conf. If it names none, the
// one on this machine is meant.
func readServers(path string) ([]netip.AddrPort, error) {
	const port = 53
	lines, err := readFields(path)
	if err != nil {
		return nil, fmt.Errorf("find DNS servers (or give --dns-server): %w", err)
	}
	var servers []netip.AddrPort
	for _, fields := range lines {
		if addr, err := netip.ParseAddr(fields[1]); err == nil && fields[0] == "nameserver" {
			servers = append(servers, netip.AddrPortFrom(addr, port))
		}
	}
	if servers == nil {
		servers = append(servers, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
	}
	return servers, nil
}

// hostsFile is a hosts file, read again whenever it has changed.
type hostsFile struct {
	path string

	mu    sync.Mutex
	read  fs.FileInfo // nil if the file was missing
	addrs map[string][]netip.Addr
}

func (h *hostsFile) find(host string) []netip.Addr {
	h.mu.Lock()
	defer h.mu.Unlock()
	_ = h.refresh() // what was read last stands until the file can be read again
	return h.addrs[host]
}

func (h *hostsFile) refresh() error {
	if h.path == "" {
		return nil
	}
	info, err := os.Stat(h.path)
	if err == nil && h.read != nil && info.ModTime().Equal(h.read.ModTime()) && info.Size() == h.read.Size() {
		return nil
	}
	lines, err := readFields(h.path)
	if err != nil {
		return fmt.Errorf("read the hosts file: %w", err)
	}
	h.read, h.addrs = info, map[string][]netip.Addr{}
	for _, fields := range lines {
		// macOS lists fe80::1%lo0 under localhost; no URL can mean such an address.
		if addr, err := netip.ParseAddr(fields[0]); err == nil && addr.Zone() == "" {
			for _, name := range fields[1:] {
				h.addrs[canonical(name)] = append(h.addrs[canonical(name)], addr)
			}
		}
	}
	return nil
}

// readFields returns the words of each line that has two or more before any
// comment. A missing file has no lines.
func readFields(path string) (lines [][]string, err error) {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		if fields := strings.Fields(line[:strings.IndexAny(line+"#", "#;")]); len(fields) >= 2 {
			lines = append(lines, fields)
		}
	}
	return lines, nil
}
