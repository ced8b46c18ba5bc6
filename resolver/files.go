package resolver

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// readServers returns the name servers of a resolv.conf. If the file is missing or names no server,
// the server on this machine is meant.
func readServers(path string) (servers []netip.AddrPort, err error) {
	const port = 53
	content, err := readOptional(path)
	if err != nil {
		return nil, fmt.Errorf("find DNS servers (or give --dns-server): %w", err)
	}
	config, _ := dns.ClientConfigFromReader(strings.NewReader(content)) // fails only if reading does
	for _, server := range config.Servers {
		if addr, err := netip.ParseAddr(withoutComment(server)); err == nil {
			servers = append(servers, netip.AddrPortFrom(addr, port))
		}
	}
	if servers == nil {
		servers = append(servers, netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port))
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
	content, err := readOptional(h.path)
	if err != nil {
		return fmt.Errorf("read the hosts file: %w", err)
	}
	h.read, h.addrs = info, map[string][]netip.Addr{}
	for line := range strings.Lines(content) {
		fields := strings.Fields(withoutComment(line))
		if len(fields) < 2 {
			continue
		}
		// macOS lists fe80::1%lo0 under localhost; no URL can mean such an address.
		if addr, err := netip.ParseAddr(fields[0]); err == nil && addr.Zone() == "" {
			for _, name := range fields[1:] {
				h.addrs[canonical(name)] = append(h.addrs[canonical(name)], addr)
			}
		}
	}
	return nil
}

// readOptional returns the text of a file without any byte-order mark. A missing file counts as empty.
func readOptional(path string) (string, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimPrefix(string(content), "\ufeff"), err
}

func withoutComment(text string) string { return text[:strings.IndexAny(text+"#", "#;")] }
