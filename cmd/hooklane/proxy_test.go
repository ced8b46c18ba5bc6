package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"hooklane/internal/certs"
)

func needs(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			lacks(t, program)
		}
	}
}

func (s *site) pemFiles(certificate tls.Certificate, err error) (chainFile, keyFile string) {
	must(s.t, err)
	chain, key, err := certs.EncodePEM(certificate)
	must(s.t, err)
	return tempFile(s.t, string(chain)), tempFile(s.t, string(key))
}

func (s *site) caFile() string { return tempFile(s.t, string(s.authority.PEM())) }

// startProxy returns the process and its HOST:PORT.
func (s *site) startProxy(flags ...string) (*child, string) {
	p := spawn(s.t, hooklane(s.t, slices.Concat([]string{
		"proxy", "--listen", "0", "--ops-listen", "0", "--dns-server", s.dns.Addr().String(), "--allow-cidr", "127.0.0.1",
	}, flags)...))
	return p, p.await(`msg=listening proxy=(\S+) `)[0]
}

// startSecureProxy takes clients with a certificate of the site's authority.
func (s *site) startSecureProxy(flags ...string) (*child, string) {
	chain, key := s.pemFiles(s.authority.Issue("127.0.0.1"))
	return s.startProxy(append(flags, "--tls-cert", chain, "--tls-key", key, "--client-ca-file", s.caFile())...)
}

func TestStandardClientsWorkThroughTheProxy(t *testing.T) {
	needs(t, "curl", "python3")
	s := newSite(t)
	s.dns.Set("inside.example", netip.MustParseAddr("127.0.0.2"))
	hello := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "hello ", r.URL.Path) })
	plain, secure := httptest.NewServer(hello), httptest.NewUnstartedServer(hello)
	defer plain.Close()
	certificate, err := s.authority.Issue("shop.hooks.example")
	must(t, err)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	secure.StartTLS()
	defer secure.Close()
	named := strings.NewReplacer("127.0.0.1", "shop.hooks.example")
	ca := s.caFile()
	process, address := s.startProxy("--proxy-user", "billing:p@ss/word")
	via := "http://billing:p%40ss%2Fword@" + address

	run := func(proxy, program string, args ...string) string {
		cmd := command(t, program, args...)
		cmd.Env = append(cmd.Env, "NO_PROXY=", "no_proxy=", "http_proxy="+proxy, "https_proxy="+proxy, "SSL_CERT_FILE="+ca, "CURL_CA_BUNDLE="+ca)
		output, _ := cmd.CombinedOutput() // a denial is a failure
		return string(output)
	}
	clients := map[string]func(proxy, target string) string{
		"curl": func(proxy, target string) string { return run(proxy, "curl", "-qsSf", target) },
		"Python": func(proxy, target string) string {
			return run(proxy, "python3", "-c", "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())", target)
		},
		"Go": func(proxy, target string) string {
			through, err := url.Parse(proxy)
			must(t, err)
			client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(through), TLSClientConfig: &tls.Config{RootCAs: s.authority.Pool()}}}
			defer client.CloseIdleConnections()
			response, err := client.Get(target)
			if err != nil {
				return strings.Replace(err.Error(), "Proxy Authentication Required", "407", 1)
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return fmt.Sprint(response.StatusCode, string(body))
		},
	}
	forbidden, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		lacks(t, "the address 127.0.0.2")
	}
	defer forbidden.Close()
	inside := strings.Replace(forbidden.Addr().String(), "127.0.0.2", "inside.example", 1)
	for name, get := range clients {
		for _, c := range [][3]string{
			{via, named.Replace(plain.URL) + "/a", "hello /a"}, {via, named.Replace(secure.URL) + "/b", "hello /b"},
			{via, "http://" + inside, "407"}, {via, "https://" + inside, "407"}, {"http://" + address, named.Replace(secure.URL), "407"},
		} {
			if got := get(c[0], c[1]); !strings.Contains(got, c[2]) {
				t.Errorf("%s got %q for %s", name, got, c[1])
			}
		}
	}
	process.stop()
	if log := process.output(); strings.Count(log, "msg=allowed") != 6 || strings.Count(log, "msg=denied") != 9 || strings.Contains(log, "p@ss") {
		t.Error(log)
	}

	_, address = s.startSecureProxy()
	chain, key := s.pemFiles(s.authority.IssueClient("billing"))
	curl := []string{"-qsSf", "--proxy-cacert", ca, named.Replace(secure.URL) + "/c"}
	with, without := run("https://"+address, "curl", append(curl, "--proxy-cert", chain, "--proxy-key", key)...), run("https://"+address, "curl", curl...)
	if with != "hello /c" || !strings.Contains(without, "407") {
		t.Errorf("with a certificate %q, and without %q", with, without)
	}
}

func TestEgressFlagsThatAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"proxy --listen :0":                                "beyond loopback",
		"proxy --client-ca-file ca.pem":                    "needs --tls-cert",
		"proxy --proxy-user hunter2":                       "NAME:PASSWORD",
		"proxy --allow-port https":                         "not a port",
		"proxy --egress-ip 10.0.0.0/8":                     "one IP address",
		"serve --egress-ip 10.0.0.1=2001:db8::1":           "same family",
		"serve --egress-proxy socks5://a:hunter2@b:1080":   "a proxy is written",
		"serve --egress-proxy-ca-file ca.pem":              "starts with https://",
		"serve --egress-proxy http://a:hunter2/x@b.c:8080": "%2F",
	} {
		if _, err := newParser(new(commands)).Parse(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", args, err)
		}
	}
}
