package resolver

import "net/netip"

var (
	nat64 = netip.MustParsePrefix("64:ff9b::/96")

	// globalUnicast is all of IPv6 that IANA hands out. Loopback, link-local,
	// unique-local, multicast, IPv4-compatible and local NAT64 lie outside it.
	globalUnicast = netip.MustParsePrefix("2000::/3")
)

// specialPurpose follows the IANA special-purpose address registries. It takes
// in their few globally reachable entries too, as none can hold a receiver.
var specialPurpose = mustRanges(
	"0.0.0.0/8",       // this network
	"10.0.0.0/8",      // private
	"100.64.0.0/10",   // carrier-grade NAT
	"127.0.0.0/8",     // loopback
	"169.254.0.0/16",  // link-local
	"172.16.0.0/12",   // private
	"192.0.0.0/24",    // protocol assignments
	"192.0.2.0/24",    // documentation
	"192.31.196.0/24", // AS112
	"192.52.193.0/24", // multicast tunnels
	"192.88.99.0/24",  // 6to4 relays
	"192.168.0.0/16",  // private
	"192.175.48.0/24", // AS112
	"198.18.0.0/15",   // benchmarking
	"198.51.100.0/24", // documentation
	"203.0.113.0/24",  // documentation
	"224.0.0.0/4",     // multicast
	"240.0.0.0/4",     // reserved, and broadcast

	"2001::/23",         // protocol assignments, Teredo among them
	"2001:db8::/32",     // documentation
	"2002::/16",         // 6to4
	"2620:4f:8000::/48", // AS112
	"3ffe::/16",         // the former 6bone
	"3fff::/20",         // documentation

	// Not in the registries, but routed only inside IBM Cloud.
	"161.26.0.0/16",
	"166.8.0.0/14",
)

// platform is where clouds serve a machine its credentials and configuration.
var platform = mustRanges(
	"169.254.0.0/16",         // most clouds, and their container agents
	"100.100.100.200/32",     // Alibaba
	"168.63.129.16/32",       // Azure, in public address space
	"192.0.0.192/32",         // Oracle
	"fd00:42::42/128",        // Scaleway
	"fd00:c1::a9fe:a9fe/128", // Oracle
	"fd00:ec2::/64",          // AWS
	"fd00:a9fe:a9fe::1/128",  // Akamai
	"fd20:ce::254/128",       // Google
	"fe80::a9fe:a9fe/128",    // OpenStack
)

func mustRanges(prefixes ...string) ranges {
	r := make(ranges, len(prefixes))
	for i, p := range prefixes {
		r[i] = netip.MustParsePrefix(p)
	}
	return r
}
