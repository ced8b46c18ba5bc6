package resolver

import (
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	const signed = "/a%2Fb//Run!?v=1&sp=%2Fx&sig=Ab-_%2B%3D&v=2"
	for _, c := range []struct {
		in        string
		want      URL
		authority string
	}{
		{"https://flow.example:443" + signed, URL{true, "flow.example", 443, signed}, "flow.example"},
		{"https://hooks.example:8443?x=1#part", URL{true, "hooks.example", 8443, "/?x=1"}, "hooks.example:8443"},
		{" HTTPS://Bücher.Example/In?Token=AbC ", URL{true, "xn--bcher-kva.example", 443, "/In?Token=AbC"}, "xn--bcher-kva.example"},
		{"https://shop_eu.hooks.example/in", URL{true, "shop_eu.hooks.example", 443, "/in"}, "shop_eu.hooks.example"},
		{"https://r3---sn.example", URL{true, "r3---sn.example", 443, "/"}, "r3---sn.example"},
		{"https://faß.example。/", URL{true, "xn--fa-hia.example", 443, "/"}, "xn--fa-hia.example"},
		{"\ufeffhttps://a.example.:/x\u200b\u00a0\r\n", URL{true, "a.example", 443, "/x"}, "a.example"},
		{"https://a.example#@b.example/", URL{true, "a.example", 443, "/"}, "a.example"},
		{"https://a.example/../@me/{id}?", URL{true, "a.example", 443, "/../@me/{id}?"}, "a.example"},
		{"https://a.example/é?off=5%&to=https://b.example", URL{true, "a.example", 443, "/%C3%A9?off=5%&to=https://b.example"}, "a.example"},
		{"https://1password.2.example:80", URL{true, "1password.2.example", 80, "/"}, "1password.2.example:80"},
		{"http://receiver:080/", URL{false, "receiver", 80, "/"}, "receiver"},
		{"http://127.0.0.1:443", URL{false, "127.0.0.1", 443, "/"}, "127.0.0.1:443"},
		{"https://１２７。０。０。１/", URL{true, "127.0.0.1", 443, "/"}, "127.0.0.1"},
		{"https://[2001:DB8:0::1]", URL{true, "2001:db8::1", 443, "/"}, "[2001:db8::1]"},
		{"https://[::ffff:a01:203]:8443/", URL{true, "::ffff:10.1.2.3", 8443, "/"}, "[::ffff:10.1.2.3]:8443"},
	} {
		got, err := ParseURL(c.in, true)
		if err != nil || got != c.want || got.Authority() != c.authority {
			t.Errorf("ParseURL(%q) = %#v with Host %q, %v; want %#v with %q", c.in, got, got.Authority(), err, c.want, c.authority)
		}
		if again, err := ParseURL(got.String(), true); again != got {
			t.Errorf("%s reads back as %s, %v", got, again, err)
		}
	}
}

func TestParseURLRefusals(t *testing.T) {
	for says, inputs := range map[string][]string{
		"empty":             {"", " \r\n"},
		"start with https:": {"a.example/TOKEN", "//a.example", "https:/a.example", "ftp://a.example", "TOKEN://a", "a.example/?to=https://b"},
		"--allow-http":      {"http://a.example", "HTTP://a.example"},
		"in auth":           {"https://svc:TOKEN@hooks.example/", "https://TOKEN@a.example", "https://@a.example", "https://a.example:1@b.example"},
		"backslash":         {`https://a.example\@b.example`, `https://a.example/TOKEN\x`},
		"a space":           {"https://a.example/TOKEN x", "https://a .example", "https://a.example/?\u00a0TOKEN"},
		"control":           {"https://a.example/TOKEN\r\nHost:b", "https://a.\texample", "https://a.example/\x00", "https://a.example/\x7f"},
		"invisible":         {"https://a.example/TOKEN\u200bx"},
		"UTF-8":             {"https://a.example/TOKEN\xe9"},
		"%25":               {"https://a.example/TOKEN%", "https://a.example/%zz?TOKEN"},
		"must have a host":  {"https://", "https:///TOKEN", "https://:443", "https://?TOKEN"},
		"port":              {"https://a.example:0", "https://a.example:65536", "https://a.example:+443", "https://svc:TOKEN/x@a.example"},
		"four numbers": {
			"https://2130706433", "https://0177.0.0.1", "https://0x7f.0.0.1", "https://0X7F000001", "https://127.1", "https://127.0.0.01",
			"https://1.2.3.256", "https://1.2.3.4.5", "https://127.1.", "https://a.0x", "https://１２７.１",
		},
		"zone id":            {"https://[fe80::1%25eth0]/", "https://[fe80::1%eth0]"},
		"square brackets":    {"https://::1/", "https://2001:db8::1", "https://[::1", "https://[::1]x", "https://[1.2.3.4]", "https://[]", "https://["},
		"between the dots":   {"https://a..example", "https://.example", "https://a.example..", "https://" + strings.Repeat("a", 64) + ".example"},
		"only letters":       {"https://%31%32%37.example", "https://*.example", "https://a.example／TOKEN", "https://a＠b.example", "https://：：１a"},
		"international":      {"https://xn--a.example"},
		"253":                {"https://" + strings.Repeat("a.", 124) + "example"},
		"4096 bytes":         {"https://a.example/" + strings.Repeat("TOKEN", 1<<20)},
		"once it is encoded": {"https://a.example/" + strings.Repeat("é", 1000)},
	} {
		for _, in := range inputs {
			_, err := ParseURL(in, false)
			if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(strings.ToUpper(err.Error()), "TOKEN") {
				t.Errorf("ParseURL(%.60q): %v; want %q and no token", in, err, says)
			}
		}
	}
}

func TestURLAtTheLimit(t *testing.T) {
	full := ("https://a.example/" + strings.Repeat("x", MaxURLBytes))[:MaxURLBytes]
	if _, err := ParseURL(full, false); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := ParseURL(full+"x", false); err == nil {
		t.Error("past the limit: accepted")
	}
}

func TestLiteral(t *testing.T) {
	for host, want := range map[string]bool{"127.0.0.1": true, "::1": true, "a.example": false} {
		if addr, ok := (URL{Host: host}).Literal(); ok != want || ok && addr.String() != host {
			t.Errorf("%s gave %s, %t", host, addr, ok)
		}
	}
}

// Whatever is accepted fits in a request line, and means the same when read again.
func FuzzParseURL(f *testing.F) {
	f.Add("https://Bücher.example.:8443/é?x=%#y")
	f.Add("http://[::ffff:1.2.3.4]:80?")
	f.Fuzz(func(t *testing.T, raw string) {
		u, err := ParseURL(raw, true)
		if err != nil {
			return
		}
		if strings.ContainsFunc(u.String(), func(r rune) bool { return r <= ' ' || r > '~' }) || u.Target[0] != '/' {
			t.Errorf("%q gave %q", raw, u)
		}
		if again, err := ParseURL(u.String(), true); again != u {
			t.Errorf("%q gave %#v, which reads back as %#v, %v", raw, u, again, err)
		}
	})
}
