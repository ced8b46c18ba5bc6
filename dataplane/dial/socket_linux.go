package dial

import "golang.org/x/sys/unix"

// choosePortLate lets destinations share local ports. A port that is chosen
// at the bind must be free for all of them, which caps a source at about 28,000 sockets.
func choosePortLate(fd int) error {
	return unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
}
