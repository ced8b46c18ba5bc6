// Package sites plays data centres on one machine. Each is a network namespace with one address, and none has a way to
// the machine's own network. This process carries the packets between them, through TUN devices, so that it can delay
// and drop them without any module of the kernel.
package sites

import (
	"errors"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// ErrUnavailable marks a machine that cannot play sites.
var ErrUnavailable = errors.New("sites need Linux, /dev/net/tun, and the right to make network namespaces")

const (
	// packetBytes is far above Ethernet's, since each packet costs two system calls here.
	packetBytes = 9000
	// queuedPackets may be on their way to one site. More are dropped, as a router does.
	queuedPackets = 8192
)

// Site is one data centre.
type Site struct {
	Name      string
	Address   netip.Addr
	Namespace string // the path that nsenter takes

	device, namespace *os.File
	arriving          chan packet
	isCut             atomic.Bool
}

type packet struct {
	bytes []byte
	due   time.Time
}

// Command returns the command line that runs a program at the site, under the same process id.
func (s *Site) Command(argv ...string) []string {
	return append([]string{"nsenter", "--net=" + s.Namespace}, argv...)
}

// Cut drops all packets to and from the site, or stops doing so.
func (s *Site) Cut(isCut bool) { s.isCut.Store(isCut) }

// IsCut reports whether the site is cut off. A nil site never is.
func (s *Site) IsCut() bool { return s != nil && s.isCut.Load() }

// Network is some sites, each as far from every other.
type Network struct {
	Sites []*Site // this process is at the first

	senders, receivers sync.WaitGroup
}

// Open makes the sites. The process must have called Isolate.
func Open(roundTrip time.Duration, names ...string) (*Network, error) {
	n := new(Network)
	for i, name := range names {
		site := &Site{Name: name, Address: netip.AddrFrom4([4]byte{10, 77, 0, byte(i + 1)}), arriving: make(chan packet, queuedPackets)}
		if err := site.open(i > 0); err != nil {
			return nil, errors.Join(err, n.Close())
		}
		n.Sites = append(n.Sites, site)
	}
	for _, site := range n.Sites {
		n.senders.Go(func() { n.route(site, roundTrip/2) })
		n.receivers.Go(site.receive)
	}
	return n, nil
}

// route passes on what a site sends, until its device is closed.
func (n *Network) route(from *Site, delay time.Duration) {
	const ipv4, headerBytes, destinationAt = 4, 20, 16
	buffer := make([]byte, packetBytes)
	for {
		size, err := from.device.Read(buffer)
		if err != nil {
			return
		}
		if size < headerBytes || buffer[0]>>4 != ipv4 || from.IsCut() {
			continue
		}
		to := n.At(netip.AddrFrom4([4]byte(buffer[destinationAt:])))
		if to == nil || to.IsCut() {
			continue
		}
		select {
		case to.arriving <- packet{append([]byte(nil), buffer[:size]...), time.Now().Add(delay)}:
		default:
		}
	}
}

func (s *Site) receive() {
	for p := range s.arriving {
		time.Sleep(time.Until(p.due))
		_, _ = s.device.Write(p.bytes) // a packet may be lost
	}
}

// At returns the site that has an address, or nil.
func (n *Network) At(address netip.Addr) *Site {
	for _, site := range n.Sites {
		if site.Address == address {
			return site
		}
	}
	return nil
}

// Close removes the devices. A namespace goes when its last process has ended.
func (n *Network) Close() (err error) {
	for _, site := range n.Sites {
		err = errors.Join(err, site.device.Close(), site.namespace.Close())
	}
	n.senders.Wait()
	for _, site := range n.Sites {
		close(site.arriving)
	}
	n.receivers.Wait()
	return err
}
