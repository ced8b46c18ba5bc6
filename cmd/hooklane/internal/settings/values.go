package settings

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes, written 65536, 512KiB, 1.5 MB or 2g. As in SI,
// KB and MB count in thousands, and KiB and MiB in 1,024s.
type Size int

// A comma may only group thousands: "1,5MB" must not be read as 15 MB.
var sizeForm = regexp.MustCompile(`^(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)? *[A-Za-z]*$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt || !sizeForm.Match(text) {
		return fmt.Errorf("%q is not a size: write bytes, or a number and a unit, such as 512KiB or 1.5MB", text)
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// Network is a range of addresses in CIDR form, or a single address.
type Network struct{ netip.Prefix }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Network) UnmarshalText(text []byte) error {
	prefix, err := netip.ParsePrefix(string(text))
	if addr, addrErr := netip.ParseAddr(string(text)); addrErr == nil && addr.Zone() == "" {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return fmt.Errorf("%q is not an address or a range, such as 10.0.0.7 or 10.0.0.0/8", text)
	}
	n.Prefix = prefix.Masked()
	return nil
}

// DNSServer is an IP address and a port, which is 53 if left out.
type DNSServer struct{ netip.AddrPort }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *DNSServer) UnmarshalText(text []byte) error {
	server, err := netip.ParseAddrPort(withPort(string(text), "53"))
	if err != nil || server.Port() == 0 {
		return fmt.Errorf("%q is not an IP address with an optional port, such as 10.0.0.2:53", text)
	}
	d.AddrPort = server
	return nil
}

// Broker is a host and a port, which is 9092 if left out.
type Broker string

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Broker) UnmarshalText(text []byte) error {
	address := withPort(string(text), "9092")
	if host, port, ok := splitAddress(address); !ok || host == "" || port == 0 {
		return fmt.Errorf("%q is not HOST:PORT, such as redpanda:9092", text)
	}
	*b = Broker(address)
	return nil
}

// Address is where to listen: HOST:PORT, :PORT for every interface, or a port
// alone for loopback. Port 0 takes any free one.
type Address string

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Address) UnmarshalText(text []byte) error {
	address := string(text)
	if !strings.Contains(address, ":") {
		address = "127.0.0.1:" + address
	}
	if _, _, ok := splitAddress(address); !ok {
		return fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:8080", text)
	}
	*a = Address(address)
	return nil
}

// Host returns the part before the port.
func (a Address) Host() string {
	host, _, _ := splitAddress(string(a))
	return host
}

// IsLoopback reports whether only this machine can reach the address.
func (a Address) IsLoopback() bool {
	addr, _ := netip.ParseAddr(a.Host())
	return addr.IsLoopback() || strings.EqualFold(a.Host(), "localhost")
}

func withPort(address, port string) string {
	bare := strings.Trim(address, "[]")
	if _, err := netip.ParseAddr(bare); err == nil || !strings.Contains(address, ":") {
		return net.JoinHostPort(bare, port)
	}
	return address
}

func splitAddress(address string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.ParseUint(digits, 10, 16)
	}
	return host, port, err == nil && !strings.ContainsAny(host, " /")
}
