package resolver

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"golang.org/x/net/idna"
)

const (
	maxNameBytes  = 253
	maxLabelBytes = 63
)

var (
	labelPattern = regexp.MustCompile(`^[a-z0-9_-]+$`)
	// A browser or inet_aton reads a host that ends so as an IPv4 address.
	numericEnd = regexp.MustCompile(`(?:^|\.)(?:\d+|0x[0-9a-f]*)$`)
)

// parseHost reads the host of a URL.
func parseHost(host string) (string, error) {
	switch {
	case host == "":
		return "", errors.New("must have a host")
	case host[0] == '[':
		return parseIPv6(host)
	case strings.Contains(host, ":"):
		return "", errors.New("must have one colon at most after its host; an IPv6 address goes in square brackets")
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return host, nil
	}
	// Unlike idna.Lookup, this takes underscores and "r3---sn", as real hosts have them.
	profile := idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	name, err := profile.ToASCII(host)
	if err != nil {
		return "", errors.New("must have a host that is a valid international domain name")
	}
	name = strings.TrimSuffix(name, ".")
	if _, err := netip.ParseAddr(name); err != nil && numericEnd.MatchString(name) {
		return "", errors.New("must write an IPv4 address as four numbers from 0 to 255, with no leading zeros")
	}
	return name, checkName(name)
}

func parseIPv6(host string) (string, error) {
	if strings.Contains(host, "%") {
		return "", errors.New("must not have a zone id in its IPv6 address")
	}
	text, closed := strings.CutSuffix(host[1:], "]")
	addr, err := netip.ParseAddr(text)
	if err != nil || !closed || !addr.Is6() {
		return "", errors.New("must have an IPv6 address between its square brackets")
	}
	return addr.String(), nil
}

func checkName(name string) error {
	if len(name) > maxNameBytes {
		return fmt.Errorf("must have a host of at most %d characters", maxNameBytes)
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelBytes {
			return fmt.Errorf("must have 1 to %d characters between the dots of its host", maxLabelBytes)
		}
		if !labelPattern.MatchString(label) {
			return errors.New("must have only letters, digits, dots, hyphens and underscores in its host")
		}
	}
	return nil
}
