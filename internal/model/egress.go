package model

import (
	"errors"
	"net/netip"
	"strings"
)

// EgressStatus says whether a published address sends.
type EgressStatus string

// The statuses of an egress address. The values are stored.
const (
	EgressActive   EgressStatus = "active"
	EgressUpcoming EgressStatus = "upcoming" // announced, and does not send yet
	EgressRetiring EgressStatus = "retiring" // still sends
)

// EgressIP is an address that receivers may see requests come from.
type EgressIP struct {
	IP     netip.Addr   `json:"ip"`
	Region string       `json:"region,omitempty"`
	Status EgressStatus `json:"status"`
}

// EgressIPs is the operator's published list. If it is empty, nodes are not held to any.
type EgressIPs []EgressIP

// Sending returns the addresses that requests may leave from.
func (list EgressIPs) Sending() (addrs []netip.Addr) {
	for _, e := range list {
		if e.Status == EgressActive || e.Status == EgressRetiring {
			addrs = append(addrs, e.IP)
		}
	}
	return addrs
}

// ParseEgressIP reads one address, which may be written as a range of one.
func ParseEgressIP(text string) (netip.Addr, error) {
	text = strings.TrimSpace(text)
	addr, err := netip.ParseAddr(text)
	if single, rangeErr := netip.ParsePrefix(text); rangeErr == nil && single.IsSingleIP() {
		addr, err = single.Addr(), nil
	}
	addr = addr.Unmap()
	if err != nil || addr.Zone() != "" || addr.IsUnspecified() || addr.IsMulticast() {
		return netip.Addr{}, errors.New("must be one IP address, such as 203.0.113.7")
	}
	return addr, nil
}
