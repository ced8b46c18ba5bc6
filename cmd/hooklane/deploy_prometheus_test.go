//go:build !race

package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// startChart runs one process of each role as the chart would start it, but on loopback.
// It returns their ops addresses by role.
func (p *platform) startChart(c chart) map[string]string {
	secret, ops := chartSecret(p.database), map[string]string{}
	p.adminKey = secret["admin-key"]
	var proxy string
	for _, role := range []string{"proxy", roleAPI, roleRecorder, roleNode} {
		l := c.launch(role, secret)
		cmd := hooklane(p.t, append(l.args, "--listen=0", "--ops-listen=0")...)
		if role == roleNode {
			cmd.Args = append(cmd.Args, "--data-dir="+p.dataDir)
		}
		for name, value := range l.env {
			cmd.Env = append(cmd.Env, name+"="+regexp.MustCompile(`shop-hooklane-proxy-0\.[\w.-]+:4750`).ReplaceAllString(value, proxy))
		}
		addresses := spawn(p.t, cmd).await(`msg=listening (?:\w+=(\S+) )?ops=(\S+)\s`)
		switch ops[role] = addresses[1]; role {
		case "proxy":
			proxy = addresses[0]
		case roleAPI:
			p.api = "http://" + addresses[0]
		}
		p.awaitReady("http://" + ops[role])
	}
	return ops
}

// startPrometheus returns the URL of its API. Its targets have the labels that a PodMonitor gives.
func startPrometheus(t *testing.T, ops map[string]string) string {
	rules, err := filepath.Abs(alertsFile)
	must(t, err)
	config := fmt.Sprintf("global: {scrape_interval: 500ms, evaluation_interval: 1s}\nrule_files: [%q]\nscrape_configs:\n- job_name: hooklane\n  static_configs:\n", rules)
	for role, address := range ops {
		config += fmt.Sprintf("  - {targets: [%q], labels: {namespace: hooks, pod: shop-hooklane-%s-0}}\n", address, role)
	}
	prometheus := spawn(t, deployTool(t, "prometheus", "--config.file", tempFile(t, config), "--storage.tsdb.path", t.TempDir(), "--web.listen-address", "127.0.0.1:0"))
	address := prometheus.await(`msg="Listening on".* address=(\S+)\s`)[0]
	prometheus.await("Server is ready")
	return "http://" + address + "/api/v1/"
}

func TestPrometheusScrapesTheChartsProcessesUnderLoad(t *testing.T) {
	deployTool(t, "prometheus")
	p := newPlatform(t)
	c := renderChart(t, "--values", tempFile(t, fmt.Sprintf(`
settings: {brokers: %q, topic-prefix: %q, partitions: 4, replication-factor: 0, log-format: text, dns-server: %q, ca-file: %q, allow-cidr: 127.0.0.1}
proxy: {enabled: true, replicas: 1}
recorder:
  settings: {archive: %q}
node:
  settings: {retry-schedule: "100ms,100ms"}
  autoscaling: {enabled: true, prometheus: "http://127.0.0.1", maxReplicas: 4}
`, p.brokers, p.prefix, p.dns.Addr(), p.caFile(), "file://"+t.TempDir())))
	ops := p.startChart(c)
	ops["relay"] = p.startRelay().await(`ops=(\S+)\s`)[0]
	prometheus := startPrometheus(t, ops)
	ask := func(query string) gjson.Result {
		return gjson.Get(p.get(prometheus+"query?query="+url.QueryEscape(query)), "data.result")
	}

	// Of ten events, one needs a retry and one never arrives.
	r := p.newReceiver()
	p.register(r)
	r.answerWith(func(w webhook) int {
		if strings.HasSuffix(w.id, "3") && w.attempt == "1" || strings.HasSuffix(w.id, "7") {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	queries := textsOf(gjson.Get(readText(t, dashboardFile), "panels.#.targets|@flatten|#.expr"))
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	queries = append(queries,
		c.object("ScaledObject", roleNode).Get("spec.triggers.0.metadata.query").Str,
		`rate(hooklane_attempts_total{result="failed"}[1m]) > 0`,
		`rate(hooklane_deliveries_ended_total{result="delivered_within_day"}[1m]) > 0`,
		`hooklane:deliveries_missed:ratio_rate3d > 0`, `hooklane:api_errors:ratio_rate3d == 0`,
		`ALERTS{alertname="HooklaneDeliveryBudgetFastBurn"}`,
		fmt.Sprintf(`sum(up) == %d`, len(ops)),
	)
	// Each metric that is named anywhere, and each selector of the rules with its labels.
	named := map[string]bool{}
	for _, text := range deployTexts(t) {
		for _, metric := range metricInText.FindAllString(text, -1) {
			named[metric] = true
		}
	}
	for _, rule := range shippedRules(t) {
		for _, selector := range regexp.MustCompile(metricInText.String()+`\{.*?\}`).FindAllString(rule.Get("expr").Str, -1) {
			named[selector] = true
		}
	}
	queries = slices.AppendSeq(queries, maps.Keys(named))

	sent := 0
	for deadline := time.Now().Add(patience); len(queries) > 0; time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("these return no data:\n%s", strings.Join(queries, "\n"))
		}
		for range 50 {
			sent++
			p.publish(fmt.Sprint("evt_", sent))
		}
		queries = slices.DeleteFunc(queries, func(query string) bool {
			values := textsOf(ask(strings.ReplaceAll(query, "$__rate_interval", "1m")).Get("#.value.1"))
			return len(values) > 0 && !slices.Contains(values, "NaN")
		})
	}
	if broken := gjson.Get(p.get(prometheus+"rules"), `data.groups.#.rules|@flatten|#(health=="err")#`).Array(); len(broken) > 0 {
		t.Errorf("these rules fail: %v", broken)
	}
	eventually(t, "the alerts for missing roles to be quiet", func() bool { return len(ask(`ALERTS{alertname=~"HooklaneNo.*"}`).Array()) == 0 })
	t.Logf("published %d events", sent)
}
