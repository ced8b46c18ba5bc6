package sites

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

const deviceName = "sites"

// IsIsolated reports whether the process is in a new network namespace, in which no interface is up yet.
func IsIsolated() bool {
	interfaces, err := net.Interfaces()
	return err == nil && !slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 })
}

// Isolate starts the program again, with the same arguments and process id, in a new network namespace. A namespace
// belongs to a thread, so there is no other way to take all of a Go program there. It returns only if that fails.
func Isolate(self string) error {
	return inNewNamespace(func() error { return unix.Exec(self, os.Args, os.Environ()) })
}

// inNewNamespace calls do on a thread that ends with it.
func inNewNamespace(do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			done <- fmt.Errorf("%w: %w", ErrUnavailable, err)
			return
		}
		done <- do()
	}()
	return <-done
}

// open gives the site its device, in a new namespace or in that of the process.
func (s *Site) open(isElsewhere bool) error {
	if isElsewhere {
		return inNewNamespace(s.setUp)
	}
	if !IsIsolated() {
		return errors.New("the process is not in a network namespace of its own")
	}
	return s.setUp()
}

func (s *Site) setUp() (err error) {
	if s.namespace, err = os.Open("/proc/thread-self/ns/net"); err != nil {
		return err
	}
	s.Namespace = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), s.namespace.Fd())

	device, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	control, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return errors.Join(err, unix.Close(device))
	}
	set := func(fd int, name string, request uint, fill func(*unix.Ifreq)) {
		r, _ := unix.NewIfreq(name) // which fails only for a long name
		fill(r)
		err = errors.Join(err, unix.IoctlIfreq(fd, request, r))
	}
	flags := func(flags uint16) func(*unix.Ifreq) { return func(r *unix.Ifreq) { r.SetUint16(flags) } }
	number := func(n uint32) func(*unix.Ifreq) { return func(r *unix.Ifreq) { r.SetUint32(n) } }
	address := func(ip []byte) func(*unix.Ifreq) {
		return func(r *unix.Ifreq) { err = errors.Join(err, r.SetInet4Addr(ip)) }
	}
	set(device, deviceName, unix.TUNSETIFF, flags(unix.IFF_TUN|unix.IFF_NO_PI))
	set(control, deviceName, unix.SIOCSIFMTU, number(packetBytes))
	set(control, deviceName, unix.SIOCSIFTXQLEN, number(queuedPackets))
	set(control, deviceName, unix.SIOCSIFADDR, address(s.Address.AsSlice()))
	set(control, deviceName, unix.SIOCSIFNETMASK, address([]byte{255, 255, 255, 0}))
	set(control, deviceName, unix.SIOCSIFFLAGS, flags(unix.IFF_UP))
	set(control, "lo", unix.SIOCSIFFLAGS, flags(unix.IFF_UP))
	s.device = os.NewFile(uintptr(device), deviceName) // only now, since a device without a name cannot be polled
	return errors.Join(err, unix.Close(control))
}
