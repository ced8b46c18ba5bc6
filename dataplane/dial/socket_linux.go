package dial

import (
	"math"

	"golang.org/x/sys/unix"
)

// choosePortLate lets destinations share local ports. A port that is chosen
// at the bind must be free for all of them, which caps a source at about 28,000 sockets.
//
// Linux gives connect the even ports, and an odd one only after it has tried all of those. From about 14,000
// connections to one address, that search costs more than a TLS handshake. Since Linux 6.8, a socket with
// a range of its own takes any port. The system's range still applies, as it is the narrower.
func choosePortLate(fd int) error {
	const allPorts = math.MaxUint16<<16 | 1 // the last port, and the first
	ports := uint32(allPorts)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_LOCAL_PORT_RANGE, int(ports)) // older kernels refuse it
	return unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
}
