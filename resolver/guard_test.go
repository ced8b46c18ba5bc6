package resolver

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

const metadata = `169.254.169.254 169.254.170.2 169.254.170.23 100.100.100.200 168.63.129.16 192.0.0.192
	fd00:ec2::254 fd00:ec2::23 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:a9fe:a9fe::1 fd00:42::42 fe80::a9fe:a9fe
	::ffff:169.254.169.254 64:ff9b::a9fe:a9fe`

// The guard only classifies: nothing here is dialled.
func TestGuard(t *testing.T) {
	for name, c := range map[string]struct{ allow, deny, permitted, refused string }{
		"special-purpose IPv4, and the edges of its ranges": {
			refused: `0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.9 100.127.255.255 127.0.0.1 127.255.255.255
				169.254.0.1 172.16.0.0 172.31.255.255 192.0.0.9 192.0.2.1 192.31.196.1 192.52.193.1 192.88.99.1 192.168.255.255
				192.175.48.1 198.18.0.1 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 239.255.255.255 240.0.0.1 255.255.255.255`,
			permitted: `1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255 169.255.0.0
				172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255`,
		},
		"special-purpose IPv6": {
			refused: `:: ::1 100::1 100:0:0:1::1 2001::9 2001:2::1 2001:1ff::1 2001:db8::1 2620:4f:8000::1 3ffe::1 3fff:fff::1 5f00::1
				fc00::1 fdff::1 fe80::1 fec0::1 ff02::1 4000::1 2600::1%eth0`,
			permitted: `2001:200::1 2001:db9::1 2003::1 2600::1 2a00::1`,
		},
		"IPv4 inside IPv6": {
			refused:   `::ffff:10.1.2.3 ::a01:203 ::b01:203 ::ffff:0:a01:203 64:ff9b::a01:203 64:ff9b:1::9 64:ff9b:1::b01:203 2002:a01:203::1 2002:b01:203::1`,
			permitted: `::ffff:11.1.2.3 64:ff9b::b01:203`,
		},
		"clouds":                           {refused: metadata + " 161.26.0.10 166.9.0.1", permitted: "168.63.129.17"},
		"a range does not open metadata":   {allow: "0.0.0.0/0 ::/0 169.254.0.0/16", refused: metadata, permitted: "10.1.2.3 100.100.100.201 fd00::1"},
		"a single address does":            {allow: "169.254.1.2/32", permitted: "169.254.1.2", refused: "169.254.1.3"},
		"an allow opens only its range":    {allow: "127.0.0.1/32", permitted: "127.0.0.1 ::ffff:127.0.0.1 11.0.0.1", refused: "127.0.0.2 ::1"},
		"allowing IPv6 opens no IPv4":      {allow: "::/0", permitted: "::1", refused: "::ffff:10.1.2.3 64:ff9b::a01:203"},
		"a deny beats a narrower allow":    {allow: "10.1.2.3/32 10.2.0.0/16", deny: "10.1.0.0/16", permitted: "10.2.0.1", refused: "10.1.2.3"},
		"a deny covers each spelling":      {deny: "11.0.0.0/8", refused: "11.1.2.3 ::ffff:11.1.2.3 64:ff9b::b01:203", permitted: "12.0.0.1"},
		"NAT64 can be denied":              {deny: "64:ff9b::/96", refused: "64:ff9b::b01:203", permitted: "11.1.2.3"},
		"ranges mapped, or with host bits": {allow: "10.1.2.3/8", deny: "::ffff:11.0.0.0/104", permitted: "10.9.9.9", refused: "11.1.2.3"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewGuard(mustRanges(strings.Fields(c.allow)...), mustRanges(strings.Fields(c.deny)...))
			for want, list := range map[bool]string{true: c.permitted, false: c.refused} {
				for _, addr := range addrs(list) {
					if g.Permits(addr) != want {
						t.Errorf("Permits(%s) = %t", addr, !want)
					}
				}
			}
			if g.Permits(netip.Addr{}) {
				t.Error("the zero address is permitted")
			}
		})
	}
}

func lastOf(p netip.Prefix) netip.Addr {
	bytes := p.Addr().AsSlice()
	for bit := p.Bits(); bit < p.Addr().BitLen(); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last
}

// The ranges are written out again, as first and last, so that a slip in a mask shows.
func TestBothEdgesOfEachRange(t *testing.T) {
	const ones = ":ffff:ffff:ffff:ffff:ffff"
	edges := addrs(`0.0.0.0 0.255.255.255  10.0.0.0 10.255.255.255  100.64.0.0 100.127.255.255  127.0.0.0 127.255.255.255
		161.26.0.0 161.26.255.255  166.8.0.0 166.11.255.255  168.63.129.16 168.63.129.16  169.254.0.0 169.254.255.255
		172.16.0.0 172.31.255.255  192.0.0.0 192.0.0.255  192.0.2.0 192.0.2.255  192.31.196.0 192.31.196.255
		192.52.193.0 192.52.193.255  192.88.99.0 192.88.99.255  192.168.0.0 192.168.255.255  192.175.48.0 192.175.48.255
		198.18.0.0 198.19.255.255  198.51.100.0 198.51.100.255  203.0.113.0 203.0.113.255  224.0.0.0 255.255.255.255
		:: 1fff:ffff:ffff` + ones + ` 2001:: 2001:1ff:ffff` + ones + ` 2001:db8:: 2001:db8:ffff` + ones + ` 2002:: 2002:ffff:ffff` + ones +
		` 2620:4f:8000:: 2620:4f:8000` + ones + ` 3ffe:: 3fff:fff:ffff` + ones + ` 4000:: ffff:ffff:ffff` + ones)
	g := NewGuard(nil, nil)
	want := func(permitted bool, addr netip.Addr) {
		t.Helper()
		spellings := []netip.Addr{addr}
		if addr.Is4() {
			spellings = append(spellings, addrs("::ffff:"+addr.String()+" 64:ff9b::"+addr.String())...)
		}
		for _, a := range spellings {
			if a.IsValid() && g.Permits(a) != permitted {
				t.Errorf("Permits(%s) = %t", a, !permitted)
			}
		}
	}
	for pair := range slices.Chunk(edges, 2) {
		want(true, pair[0].Prev())
		want(false, pair[0])
		want(false, pair[1])
		want(true, pair[1].Next())
	}
	for _, p := range specialPurpose {
		if !slices.Contains(edges, p.Addr()) && !slices.Contains(edges, lastOf(p)) {
			t.Errorf("the edges of %s are not tested", p)
		}
	}

	g = NewGuard(mustRanges("0.0.0.0/0", "::/0"), nil)
	for _, p := range platform {
		want(true, p.Addr().Prev())
		want(false, p.Addr())
		want(false, lastOf(p))
		want(true, lastOf(p).Next())
	}
}

func TestOwnAddressesAreOpenedOnlySingly(t *testing.T) {
	g := NewGuard(mustRanges("10.0.0.0/8", "10.0.0.3/32", "127.0.0.0/8"), nil, addrs("11.0.0.1 ::ffff:10.0.0.2 10.0.0.3 2600::1 127.0.0.1")...)
	for want, list := range map[bool]string{false: "11.0.0.1 64:ff9b::b00:1 10.0.0.2 2600::1", true: "11.0.0.2 10.0.0.1 10.0.0.3 127.0.0.1"} {
		for _, addr := range addrs(list) {
			if g.Permits(addr) != want {
				t.Errorf("Permits(%s) = %t", addr, !want)
			}
		}
	}
}
