package settings

import (
	"encoding"
	"net/netip"
	"strconv"
	"strings"
	"testing"
)

func check[T comparable, P interface {
	*T
	encoding.TextUnmarshaler
}](t *testing.T, good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		var got T
		if err := P(&got).UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q gives %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if err := P(new(T)).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), strconv.Quote(text)) {
			t.Errorf("%q gives %v; want an error that quotes it", text, err)
		}
	}
}

func TestSize(t *testing.T) {
	check(t, map[string]Size{
		"65536": 65536, "1,048,576": 1 << 20, "512KiB": 512 << 10, "1 mib": 1 << 20, "2Mi": 2 << 20,
		"1.5 MB": 1_500_000, "10m": 10_000_000, "100b": 100,
	}, "", "MB", "-1", "1,5MB", "1 parsec", "9EiB", "99999999999999999999")
}

func TestNetwork(t *testing.T) {
	network := func(s string) Network { return Network{netip.MustParsePrefix(s)} }
	check(t, map[string]Network{
		"10.1.2.3/8": network("10.0.0.0/8"), "127.0.0.1": network("127.0.0.1/32"), "FD00::/8": network("fd00::/8"),
	}, "", "localhost", "10.0.0.0/33", "010.0.0.1", "fe80::1%eth0")
}

func TestDNSServer(t *testing.T) {
	server := func(s string) DNSServer { return DNSServer{netip.MustParseAddrPort(s)} }
	check(t, map[string]DNSServer{
		"10.0.0.2": server("10.0.0.2:53"), "10.0.0.2:5353": server("10.0.0.2:5353"),
		"::1": server("[::1]:53"), "[::1]": server("[::1]:53"), "[::1]:54": server("[::1]:54"),
	}, "", "dns.example", "10.0.0.2:0")
}

func TestBroker(t *testing.T) {
	check(t, map[string]Broker{"kafka": "kafka:9092", "kafka:19092": "kafka:19092", "::1": "[::1]:9092"},
		"", ":9092", "kafka:port", "PLAINTEXT://kafka:9092", "a:9092 b:9092", "a b")
}

func TestAddress(t *testing.T) {
	check(t, map[string]Address{"9000": "127.0.0.1:9000", ":9000": ":9000", "[::1]:0": "[::1]:0"},
		"", "localhost", "127.0.0.1", "127.0.0.1:70000", "http://127.0.0.1:8080")
	for address, want := range map[Address]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "LocalHost:1": true, ":1": false, "0.0.0.0:1": false, "host.example:1": false,
	} {
		if address.IsLoopback() != want {
			t.Errorf("%s: IsLoopback is not %v", address, want)
		}
	}
}
