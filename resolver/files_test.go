package resolver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestHostsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hosts")
	r := newRig(t, func(c *Config, _ *limits) { c.HostsFile = path })
	r.dns.Set("*", addrs("192.0.2.9")...)
	r.want("alias", "192.0.2.9")

	writeFile(t, path, "\ufeff2001:db8::1 a.example\r\n192.0.2.1\tA.Example. alias # b.example\r\n"+
		"fe80::1%lo0 a.example\nnonsense b.example\n192.0.2.2\n#192.0.2.3 b.example\n10.0.0.1 inside")
	r.want("a.example", "192.0.2.1 2001:db8::1")
	r.want("b.example", "192.0.2.9")
	r.wantError("inside", ErrBlocked)
	r.advance(maxTTL)
	r.want("alias", "192.0.2.1")

	writeFile(t, path, "192.0.2.2 alias\n")
	r.advance(failureTTL)
	r.want("alias", "192.0.2.2")
	r.want("a.example", "192.0.2.9")
}

func TestAnUnreadableHostsFileStopsTheStart(t *testing.T) {
	c := Config{HostsFile: t.TempDir()}
	c.Servers = append(c.Servers, startServer(t).Addr())
	if _, err := New(c); err == nil || !strings.Contains(err.Error(), "hosts file") {
		t.Errorf("got %v", err)
	}
}

func TestReadServers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	if got, err := readServers(path); err != nil || fmt.Sprint(got) != "[127.0.0.1:53]" {
		t.Errorf("a missing file gave %v, %v", got, err)
	}
	if _, err := readServers(t.TempDir()); err == nil {
		t.Error("a file that cannot be read was taken for an empty one")
	}
	for content, want := range map[string]string{
		"\ufeffnameserver 192.0.2.1\r\nnameserver 192.0.2.2#second\r\n;nameserver 192.0.2.3\r\n":               "[192.0.2.1:53 192.0.2.2:53]",
		"nameserver # 192.0.2.1\nnameserver# 192.0.2.2\nnameserver 192.0.2.3 192.0.2.4\n":                      "[192.0.2.3:53]",
		"search corp.example\nnameserver 192.0.2.1;first\r\n# nameserver 192.0.2.2\n nameserver\tfe80::1%eth0": "[192.0.2.1:53 [fe80::1%eth0]:53]",
		"nameserver\nnameserver ns.example\nsortlist 192.0.2.0\noptions ndots:5\n":                             "[127.0.0.1:53]",
	} {
		writeFile(t, path, content)
		if got, err := readServers(path); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q gave %v, %v; want %s", content, got, err, want)
		}
	}
}
