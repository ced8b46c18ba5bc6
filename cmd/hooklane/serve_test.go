package main

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hooklane/internal/seal"
)

func TestKeysAreGeneratedOnce(t *testing.T) {
	s := newSite(t).start()
	for _, name := range []string{adminKeyFile, masterKeyFile} {
		path := filepath.Join(s.dataDir, name)
		if log := s.output(); !strings.Contains(log, path) || strings.Contains(log, strings.TrimSpace(readText(t, path))) {
			t.Errorf("the log should name %s, and not show it", name)
		}
	}
	s.stop()
	s.start().get(s.api + "/v1/webhook_endpoints")
	s.adminKey += "x"
	s.expect(http.StatusUnauthorized, http.MethodGet, s.api+"/v1/webhook_endpoints", "")
}

func TestADataDirKeepsToItsMasterKeyAndTopics(t *testing.T) {
	key := seal.NewMasterKey()
	s := newSite(t).start("--master-key", key)
	s.awaitReady(s.ops)
	s.stop()
	spawn(t, s.command()).fail("set --master-key")
	spawn(t, s.command("--master-key", seal.NewMasterKey())).fail("master key")
	spawn(t, s.command("--master-key", key, "--partitions", "8")).fail("partitions")
	spawn(t, s.command("--master-key", key, "--brokers", silentBroker(t))).fail("was used without --brokers")
	spawn(t, s.command("--master-key", key, "--topic-prefix", "new.")).fail(`with --topic-prefix "hooklane."`)
	s.start("--master-key", key).stop()

	must(t, os.Remove(filepath.Join(s.dataDir, topicsFile)))
	s.start("--master-key", key, "--topic-prefix", "new.")
	s.awaitReady(s.ops)
}

func TestASecondProcessIsKeptOut(t *testing.T) {
	s := newSite(t).start()
	spawn(t, s.command()).fail("is in use by another Hooklane process")
	spawn(t, s.command("--data-dir", t.TempDir(), "--listen", strings.TrimPrefix(s.api, "http://"))).fail("--listen: ")
	s.publish("evt_1")
}

func TestOpsPort(t *testing.T) {
	s := newSite(t).start()
	s.awaitReady(s.ops)
	for path, wants := range map[string][]string{
		"/health":                        {"ok"},
		"/metrics":                       {"hooklane_build_info{", "hooklane_retry_log_deliveries ", "go_goroutines "},
		"/debug/pprof/mutex?debug=1":     {"sampling period=1"},
		"/debug/pprof/goroutine?debug=1": {"goroutine profile"},
	} {
		page := s.get(s.ops + path)
		for _, want := range wants {
			if !strings.Contains(page, want) {
				t.Errorf("%s lacks %q", path, want)
			}
		}
	}
}

// silentBroker returns an address that takes connections and never answers.
func silentBroker(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestStopWhileBrokersAreSilent(t *testing.T) {
	s := newSite(t)
	s.child = spawn(t, s.command("--brokers", silentBroker(t)))
	ops := "http://" + s.await(`msg=starting .* ops=(\S+)`)[0]
	s.get(ops + "/health")
	if why := s.expect(http.StatusServiceUnavailable, http.MethodGet, ops+"/ready", ""); !strings.Contains(why, "starting") {
		t.Errorf("/ready says %q", why)
	}
	s.stop()
}

func TestSettingsFromAFileAndTheEnvironment(t *testing.T) {
	s := newSite(t)
	s.adminKey = "the-key-from-the-environment"
	cmd := s.command()
	cmd.Env = append(cmd.Env, "HOOKLANE_ADMIN_KEY="+s.adminKey, "HOOKLANE_CONFIG="+tempFile(t,
		"\ufeffLog_Format: JSON\r\nadmin-key: the-key-from-the-file\r\nmaxEventBytes: 2 kB\r\nretry-schedule: 1s, 2 m ,1d\r\n"))
	s.api = "http://" + spawn(t, cmd).await(`"msg":"listening","api":"(.+?)"`)[0]
	s.publish("evt_1")
	s.post(http.StatusRequestEntityTooLarge, "/v1/events", envelope("evt_2", "t", strings.Repeat("1", 2000)))
}

func TestBadSettingsStopTheStart(t *testing.T) {
	s := newSite(t)
	split := "--brokers=" + silentBroker(t) + " "
	for flags, want := range map[string]string{
		"--config " + tempFile(t, "alow-http: true"):       `unknown key "alow-http"`,
		"--config " + tempFile(t, "retry-window: forever"): "--retry-window: ",
		"--ca-file " + tempFile(t, "not PEM"):              "--ca-file: ",
		"--data-dir " + tempFile(t, ""):                    "--data-dir: ",

		"--database x":                                          "--database must be a URL",
		"--database postgres://127.0.0.1/x":                     "--master-key is required with --database",
		"--database postgres://127.0.0.1/x --master-key unread": "--admin-key is required",
		"--max-event-bytes 11MiB":                               "--max-event-bytes must be from 1.0 KiB to 10 MiB",
		"--partitions 0":                                        "--partitions must be",
		"--topic-prefix a/b":                                    "--topic-prefix may hold",
		"--master-key short":                                    "--master-key must be 32 bytes in base64",
		"--connect-timeout 0":                                   "--connect-timeout must be",
		"--log-level loud":                                      `--log-level: "loud" is not one of`,
		"--roles node":                                          "unless --brokers is set",
		"--demo --listen :0":                                    "must be on loopback",
		split + "--demo":                                        "--demo cannot be used with --brokers",
		split + "--roles node":                                  "--master-key is required",
		split + "--roles recorder":                              "api beside recorder",
		split + "--roles api --master-key unread":               "--admin-key is required",
	} {
		spawn(t, s.command(strings.Fields(flags)...)).fail(want)
	}
}

func TestDemo(t *testing.T) {
	s := newSite(t, "--demo", "--retry-schedule", "100ms,1h").start()
	demoDir := s.await(`dir is (\S+), which it deletes`)[0]
	for _, line := range []string{`healthy +answered 200 +"order`, `flaky +answered 500`, `flaky +answered 200 .* attempt 2`, `dead +answered 502`} {
		s.await(line)
	}
	if list := shell(t, s.await(`(curl \S+/v1/webhook_endpoints .*)\n`)[0]); strings.Count(list, `"we_`) != 3 {
		t.Errorf("the endpoints are %s", list)
	}
	shell(t, s.await(`(curl \S+/v1/events .*)\n`)[0])
	s.await(`healthy +answered 200 +"hello.world"`)

	if page := s.enterPortal(s.await(`(\S+/portal/enter\S+)\n`)[0]).expect(http.StatusOK, "/"); !strings.Contains(page, "A flaky receiver") {
		t.Errorf("the portal shows %s", page)
	}

	// The demo's promise: a plain "hooklane listen" can be an endpoint.
	listener := spawn(t, hooklane(t, "listen", "--addr", "0"))
	s.adminKey = s.await(`Bearer (\w+)`)[0]
	s.post(http.StatusCreated, "/v1/webhook_endpoints", `{"url":"`+listener.await(`url=(\S+) `)[0]+`"}`)
	s.publish("to-listen")
	listener.await(`unchecked\n +webhook-id: to-listen\n`)
	listener.stop()

	s.stop()
	for _, dir := range []string{demoDir, s.dataDir} {
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("the demo left %s", dir)
		}
	}
}

func TestVersion(t *testing.T) {
	t.Parallel()
	c := spawn(t, hooklane(t, "version"))
	c.await(`^hooklane \S+ go1\.\S+ \w+/\w+\n$`)
	c.succeed()
}
