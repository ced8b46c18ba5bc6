package main

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

// Only Linux has all of 127.0.0.0/8 on loopback.

var threeSources = []string{"--egress-ip", "127.0.0.11,127.0.0.12,127.0.0.13"}

// lowPort is free, and below those that the system hands out, for a server that cannot pick its own.
func lowPort(t *testing.T) string {
	for {
		port := fmt.Sprint(10000 + rand.N(5000))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			must(t, listener.Close())
			return port
		}
	}
}

// foreignReceiver prints the id of each request.
type foreignReceiver struct {
	*child
	port string
}

// startNginx lets in only what /v1/egress_ips.txt lists, and closes each connection after a few requests.
func (s *site) startNginx(chain, key string, onlyHTTP2 bool) foreignReceiver {
	dir, port := s.t.TempDir(), lowPort(s.t)
	var allow string
	for address := range strings.FieldsSeq(s.get(s.api + "/v1/egress_ips.txt")) {
		allow += "allow " + address + "; "
	}
	var versions, refuse string
	if onlyHTTP2 {
		versions, refuse = "http2", `http2_max_concurrent_streams 2; if ($server_protocol != HTTP/2.0) { return 505; }`
	}
	config := tempFile(s.t, strings.NewReplacer("VERSIONS", versions, "REFUSE", refuse, "DIR", dir, "PORT", port, "CHAIN", chain, "KEY", key, "ALLOW", allow).Replace(`
		daemon off; master_process off; pid DIR/pid; error_log stderr notice; events {}
		http {
			client_body_temp_path DIR; proxy_temp_path DIR; fastcgi_temp_path DIR; uwsgi_temp_path DIR; scgi_temp_path DIR;
			log_format hook 'got $http_webhook_id from $remote_addr $status';
			server {
				listen 127.0.0.1:PORT ssl VERSIONS; ssl_certificate CHAIN; ssl_certificate_key KEY; keepalive_requests 3;
				access_log /dev/stdout hook; REFUSE
				location / { ALLOW deny all; try_files /none @in; } # a return would come before the check
				location @in { return 204; }
			}
		}`))
	c := spawn(s.t, command(s.t, "nginx", "-e", "stderr", "-p", dir, "-c", config))
	c.await(`getrlimit`) // which it logs once it listens
	return foreignReceiver{c, port}
}

func (s *site) startCaddy(chain, key string, onlyHTTP2 bool) foreignReceiver {
	var refuse string
	if onlyHTTP2 {
		refuse = "@old not protocol http/2\nrespond @old 426"
	}
	dir, port := s.t.TempDir(), lowPort(s.t)
	cmd := command(s.t, "caddy", "run", "--adapter", "caddyfile", "--config", tempFile(s.t, fmt.Sprintf(`{
			admin off
			auto_https off
			ocsp_stapling off
			servers {
				protocols h1 h2
			}
		}
		https://:%s {
			bind 127.0.0.1
			tls %s %s
			log
			%s
			respond "ok"
		}`, port, chain, key, refuse)))
	cmd.Env = append(cmd.Env, "HOME="+dir, "XDG_CONFIG_HOME="+dir, "XDG_DATA_HOME="+dir)
	c := spawn(s.t, cmd)
	c.await(`serving initial configuration`)
	return foreignReceiver{c, port}
}

func (s *site) startScript(program, script, chain, key string) foreignReceiver {
	path, err := filepath.Abs("testdata/" + script)
	must(s.t, err)
	c := spawn(s.t, command(s.t, program, path, chain, key))
	return foreignReceiver{c, c.await(`port (\d+)\n`)[0]}
}

func (s *site) putEgress(statuses ...string) {
	var rows []string
	for i, status := range statuses {
		rows = append(rows, fmt.Sprintf(`{"ip":"127.0.0.1%d","status":%q}`, i+1, status))
	}
	s.expect(http.StatusOK, http.MethodPut, s.api+"/v1/egress_ips", `{"data":[`+strings.Join(rows, ",")+`]}`)
}

func TestOthersServersGetEverythingFromThePublishedAddresses(t *testing.T) {
	needs(t, "nginx", "caddy", "node", "python3")
	for name, route := range map[string]func(*site) []string{
		"directly": func(*site) []string { return threeSources },
		"by proxies": func(s *site) []string {
			_, withPassword := s.startProxy(append(threeSources, "--proxy-user", "node:pw")...)
			_, withCertificate := s.startSecureProxy(threeSources...)
			chain, key := s.pemFiles(s.authority.IssueClient("node"))
			return []string{
				"--egress-proxy", "http://node:pw@" + withPassword, "--egress-proxy", "https://" + withCertificate,
				"--egress-proxy-ca-file", s.caFile(), "--egress-proxy-cert-file", chain, "--egress-proxy-key-file", key,
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := briskSite(t)
			s.start(route(s)...).putEgress("active", "retiring")
			s.await("applied the egress list")
			chain, key := s.pemFiles(s.authority.Issue("shop.hooks.example"))
			receivers := []foreignReceiver{
				s.startNginx(chain, key, false), s.startCaddy(chain, key, false),
				s.startScript("node", "receiver.mjs", chain, key), s.startScript("python3", "receiver.py", chain, key),
			}
			var paths []string
			for _, r := range receivers {
				paths = append(paths, s.register(&receiver{url: "https://shop.hooks.example:" + r.port + "/in", secret: "whsec_" + strings.Repeat("A", 32)}))
			}
			ids := eventIDs(30)
			s.publish(ids...)
			for i, path := range paths {
				attempts := s.awaitJSON(path+"/attempts?status=succeeded", "data.#", "30")
				for _, from := range attempts.Get("data.#.egress_ip").Array() {
					if from.Str != "127.0.0.11" && from.Str != "127.0.0.12" {
						t.Errorf("an attempt came from %s", from)
					}
				}
				for _, id := range ids {
					receivers[i].await(id + `\b`)
				}
				s.awaitJSON(path+"/attempts?status=failed", "data.#", "0")
			}
			seen := receivers[0].output() + receivers[3].output()
			if !strings.Contains(seen, "from 127.0.0.11") || !strings.Contains(seen, "from 127.0.0.12") {
				t.Errorf("connections were not spread: %s", seen)
			}

			s.putEgress("upcoming", "upcoming", "active") // which this nginx has not been told of
			s.await(`applied the egress list" sending=\[127.0.0.13\]`)
			if test := s.post(http.StatusOK, paths[0]+"/test", ""); test.Get("status_code").Int() != http.StatusForbidden || test.Get("egress_ip").Str != "127.0.0.13" {
				t.Errorf("nginx gave %s", test)
			}
		})
	}
}

// nginx allows two streams, and sends a GOAWAY after three requests. The bodies are larger than a first window.
func TestOthersServersThatTakeOnlyHTTP2(t *testing.T) {
	needs(t, "nginx", "caddy")
	s := briskSite(t)
	s.start(threeSources...).putEgress("active")
	s.await("applied the egress list")
	chain, key := s.pemFiles(s.authority.Issue("shop.hooks.example"))
	var paths, events []string
	for _, r := range []foreignReceiver{s.startNginx(chain, key, true), s.startCaddy(chain, key, true)} {
		paths = append(paths, s.register(&receiver{url: "https://shop.hooks.example:" + r.port + "/in", secret: "whsec_" + strings.Repeat("A", 32)}))
	}
	for i, id := range eventIDs(40) {
		events = append(events, envelope(id, "order.paid", `"`+strings.Repeat("x", i%2*100_000)+`"`))
	}
	s.post(http.StatusAccepted, "/v1/events/batch", strings.Join(events, "\n"))
	for i, path := range paths {
		s.awaitJSON(path+"/attempts?status=succeeded", "data.#", "40")
		s.awaitJSON(path+"/attempts?status=failed", "data.#", "0")
		s.expect(http.StatusOK, http.MethodPatch, s.api+path, `{"http2":"off","verify":false}`)
		if test := s.post(http.StatusOK, path+"/test", ""); test.Get("status_code").Int() != []int64{505, 426}[i] {
			t.Errorf("with HTTP/2 off: %s", test)
		}
	}
	s.stop()
}

func TestANodeWithNoPublishedAddressKeepsItsWork(t *testing.T) {
	s := briskSite(t, "--egress-ip", "127.0.0.11").start()
	r := s.newReceiver()
	endpoint := s.register(r)
	s.putEgress("upcoming", "active")
	s.publish("evt_1")
	s.awaitMetric("hooklane_egress_stranded", 1)
	s.awaitMetric("hooklane_retry_log_deliveries", 1)
	s.stop()

	s.start().await("no address that /v1/egress_ips lists")
	eventually(t, "/ready to say why", func() bool {
		return strings.Contains(s.expect(http.StatusServiceUnavailable, http.MethodGet, s.ops+"/ready", ""), "--egress-ip")
	})
	if test := s.post(http.StatusOK, endpoint+"/test", ""); !strings.Contains(test.Get("message").Str, "no published address") {
		t.Errorf("a test gave %s", test)
	}
	r.expectNone("evt_1")
	s.putEgress("active")
	if got := r.await("evt_1", http.StatusOK); got.attempt != "1" {
		t.Errorf("%+v", got)
	}
	s.awaitReady(s.ops)
	s.stop()

	spawn(t, s.command("--egress-ip", "203.0.113.7")).fail("203.0.113.7 is not an address of this machine")
}
