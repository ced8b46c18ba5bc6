//go:build !race

package main

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hooklane/internal/seal"
)

const chartDir = "helm/hooklane"

// chart is what the Helm chart renders, as the release "shop" in the namespace "hooks".
type chart struct {
	t       *testing.T
	objects []gjson.Result
}

func helmArgs(args ...string) []string {
	return append(args, "--kube-version", "1.30.0", "--namespace", "hooks")
}

func chartValues(name string) string { return "--values=" + chartDir + "/ci/" + name + ".yaml" }

func helmTemplateArgs(values ...string) []string {
	return append(helmArgs("template", "shop", chartDir, chartValues("least")), values...)
}

func renderChart(t *testing.T, values ...string) chart {
	t.Helper()
	return chart{t, yamlDocuments(t, stdoutOf(t, deployTool(t, "helm", helmTemplateArgs(values...)...)))}
}

func (c chart) object(kind, role string) gjson.Result {
	c.t.Helper()
	for _, o := range c.objects {
		if matched, _ := regexp.MatchString("^("+kind+")$", o.Get("kind").Str); matched && o.Get("metadata.name").Str == strings.TrimSuffix("shop-hooklane-"+role, "-") {
			return o
		}
	}
	c.t.Fatalf("there is no %s for %q", kind, role)
	return gjson.Result{}
}

func (c chart) pod(role string) gjson.Result {
	return c.object("Deployment|StatefulSet", role).Get("spec.template")
}

// launch does for a role's container what the kubelet does, given the data of the Secret.
func (c chart) launch(role string, secret map[string]string) launch {
	c.t.Helper()
	container := c.pod(role).Get("spec.containers.0")
	l := launch{args: textsOf(container.Get("args")), env: map[string]string{}}
	for _, variable := range container.Get("env").Array() {
		value := variable.Get("value").Str
		for name, earlier := range l.env {
			value = strings.ReplaceAll(value, "$("+name+")", earlier)
		}
		if ref := variable.Get("valueFrom.secretKeyRef"); ref.Exists() {
			if value = secret[ref.Get("key").Str]; value == "" && !ref.Get("optional").Bool() {
				c.t.Fatalf("%s needs %s", role, ref)
			}
		}
		if strings.Contains(value, "$(") {
			c.t.Fatalf("%s is not expanded", variable)
		}
		l.env[variable.Get("name").Str] = value
	}
	config := slices.Index(l.args, "--config="+container.Get(`volumeMounts.#(name=="settings").mountPath`).Str+"/hooklane.yaml")
	if config < 0 {
		c.t.Fatalf("%q does not name the mounted settings", l.args)
	}
	l.args[config] = "--config=" + tempFile(c.t, c.object("ConfigMap", role).Get(`data.hooklane\.yaml`).Str)
	return l
}

func chartSecret(database string) map[string]string {
	return map[string]string{
		"master-key": seal.NewMasterKey(), "admin-key": "the-admin-key-of-a-test", "database": database,
		"proxy-password": "5ec2e7", "clickhouse-password": "c11c",
	}
}

func selectsPod(selector, pod gjson.Result) bool {
	labels := pod.Get("metadata.labels").Map()
	for name, value := range selector.Map() {
		if labels[name].Str != value.Str {
			return false
		}
	}
	return selector.Exists()
}

func TestTheChartStartsEachRoleWithValidSettings(t *testing.T) {
	for _, values := range []string{"least", "bare", "most"} {
		t.Run(values, func(t *testing.T) {
			stdoutOf(t, deployTool(t, "helm", helmArgs("lint", "--strict", chartDir, chartValues("least"), chartValues(values))...))
			c := renderChart(t, chartValues(values))
			roles := []string{roleAPI, roleRecorder, roleNode}
			if values == "most" {
				roles = append(roles, "proxy")
			}
			for _, role := range roles {
				parsed := c.launch(role, chartSecret("postgres://db.example/hooklane")).parse(t)
				serve, pod := parsed.Serve, c.pod(role)
				ports := map[string]string{"ops": string(serve.OpsListen), "api": string(serve.Listen), "proxy": string(parsed.Proxy.Listen)}
				if role == "proxy" {
					ports["ops"] = string(parsed.Proxy.OpsListen)
				} else if !slices.Equal(serve.Roles, []string{role}) || serve.stateless() == (role == roleNode) || (serve.AdminKey != "") != (role == roleAPI) {
					t.Errorf("%s runs as %v, with the database %q and the admin key %q", role, serve.Roles, serve.Database, serve.AdminKey)
				}
				for _, port := range pod.Get("spec.containers.0.ports").Array() {
					if got := ports[port.Get("name").Str]; got != ":"+port.Get("containerPort").Raw {
						t.Errorf("%s listens on %q for %s", role, got, port)
					}
				}
				if paced := pod.Get("spec.containers.0.readinessProbe.initialDelaySeconds").Int() > 0; paced != (role == roleNode || role == "proxy") {
					t.Errorf("%s: a pause between the pods of an update is %v", role, paced)
				}
				if pod.Get("spec.enableServiceLinks").Raw != "false" {
					t.Errorf("%s would read Services' variables as flags", role)
				}
				for _, other := range roles {
					if selectsPod(c.object("PodDisruptionBudget", other).Get("spec.selector.matchLabels"), pod) != (other == role) {
						t.Errorf("the disruption budget of %s is wrong about %s", other, role)
					}
				}
			}
			node := c.object("StatefulSet", roleNode)
			if claimed, empty := node.Get("spec.volumeClaimTemplates").Exists(), node.Get(`spec.template.spec.volumes.#(name=="data")`).Exists(); claimed == empty {
				t.Errorf("the nodes need one data volume: %s", node)
			}
			if scaled := values == "most"; node.Get("spec.replicas").Exists() == scaled {
				t.Error("replicas must be set exactly when the autoscaler does not set it")
			}
		})
	}
}

func TestTheChartPassesItsValuesOn(t *testing.T) {
	c, secret := renderChart(t, chartValues("most")), chartSecret("postgres://db.example/hooklane")
	secret["trace-endpoint"] = "https://user:password@traces.example/v1/traces"
	for role, traces := range map[string]bool{roleAPI: true, roleNode: true, roleRecorder: false} {
		if got := c.launch(role, secret).parse(t).Serve.Monitoring; got.tracing() != traces {
			t.Errorf("the %s sends traces to %q", role, got.TraceEndpoint)
		}
	}
	secret["vault-token"] = "unwraps"
	for _, role := range []string{roleAPI, roleNode, roleRecorder} {
		if c.launch(role, secret).parse(t).Serve.Wrap.VaultToken != "unwraps" {
			t.Errorf("the %s has no Vault token", role)
		}
	}
	secret["history"], secret["archive"] = "postgres://unused.example/history", "s3://key:secret@bucket/history"
	const clickhouse = "clickhouse://hooklane:c11c@ch-0.example,ch-1.example:8443/hooklane?cluster=main&tls=true"
	least := renderChart(t)
	for role, keeps := range map[string]bool{roleAPI: true, roleRecorder: true, roleNode: false} {
		env := c.launch(role, secret).env
		if (env["HOOKLANE_HISTORY"] == clickhouse) != keeps || (env["HOOKLANE_ARCHIVE"] != "") != (role == roleRecorder) {
			t.Errorf("the %s has the history %q and the archive %q", role, env["HOOKLANE_HISTORY"], env["HOOKLANE_ARCHIVE"])
		}
		if got := least.launch(role, secret).env["HOOKLANE_HISTORY"]; (got == secret["history"]) != keeps {
			t.Errorf("without ClickHouse, the %s has the history %q", role, got)
		}
	}
	node, proxy := c.launch(roleNode, secret).parse(t).Serve, c.launch("proxy", secret).parse(t).Proxy
	if node.MaxEventBytes != 2<<20 || node.Log.LogFormat != "text" || proxy.Log.LogFormat != "json" || len(proxy.Dial.DenyCIDR) != 1 {
		t.Errorf("the node has %+v, and the proxy %+v", node, proxy)
	}
	if label := c.pod(roleNode).Get("metadata.labels.hooklane/region").Str; node.Stream.Region != "eu-west" || label != "eu-west" {
		t.Errorf("the node has the region %q, and the label %q", node.Stream.Region, label)
	}
	if p := node.Egress.EgressProxy; len(p) != 3 || p[2].Address != "shop-hooklane-proxy-2.shop-hooklane-proxy.hooks.svc.cluster.local:4750" {
		t.Errorf("the node's proxies are %+v", p)
	}
	if c.pod(roleNode).Get("spec.serviceAccountName").Str != "unwrapper" || c.pod("proxy").Get("spec.serviceAccountName").Exists() {
		t.Error("the service account is for the roles that have the master key")
	}
	if threshold := c.object("ScaledObject", roleNode).Get("spec.triggers.0.metadata.threshold").Raw; threshold != `"1000000"` {
		t.Errorf("the threshold is %s", threshold)
	}
	if c.object("PrometheusRule", "").Get("spec").Raw != yamlDocuments(t, readText(t, alertsFile))[0].Raw {
		t.Error("the chart's rules differ")
	}
	if c.object("ConfigMap", "dashboard").Get(`data.hooklane\.json`).Str != readText(t, dashboardFile) {
		t.Error("the chart's dashboard differs")
	}
}

func TestTheChartRefusesValuesThatCannotWork(t *testing.T) {
	t.Parallel()
	for set, words := range map[string]string{
		"existingSecret=":                                     "existingSecret must",
		"image.tag=":                                          "image.tag",
		"settings.brokers=null":                               "settings.brokers",
		"networkPolicy.brokers=null":                          "networkPolicy.brokers",
		"node.replica=2":                                      "replica",
		"api.settings.Admin_Key=x":                            "put it in existingSecret",
		"settings.history=postgres://u:p@h/d":                 "put it in existingSecret",
		"recorder.settings.archive=s3://k:s@bucket":           "put it in existingSecret",
		"settings.history=off,clickhouse.hosts={h}":           "keep one",
		"clickhouse.options.password=x":                       "password",
		"settings.vault-token=x":                              "put it in existingSecret",
		"settings.trace-endpoint=https://u:p@h":               "put it in existingSecret",
		"settings.listen=9":                                   "the chart's to set",
		"node.autoscaling.enabled=true":                       "node.autoscaling.prometheus",
		"node.autoscaling.enabled=true,settings.partitions=8": "above settings.partitions",
	} {
		expectToolRefusal(t, deployTool(t, "helm", helmTemplateArgs("--set", set)...), words)
	}
}

// allowsEgress reads a role's NetworkPolicy for a port, and a peer that to judges.
func (c chart) allowsEgress(role string, port int64, to func(peer gjson.Result) bool) bool {
	policy := c.object("NetworkPolicy", role).Get("spec")
	if !selectsPod(policy.Get("podSelector.matchLabels"), c.pod(role)) || !slices.Contains(textsOf(policy.Get("policyTypes")), "Egress") {
		return true
	}
	return slices.ContainsFunc(policy.Get("egress").Array(), func(rule gjson.Result) bool {
		peers, ports := rule.Get("to").Array(), rule.Get("ports").Array()
		return (len(peers) == 0 || slices.ContainsFunc(peers, to)) &&
			(len(ports) == 0 || slices.ContainsFunc(ports, func(p gjson.Result) bool { return !p.Get("port").Exists() || p.Get("port").Int() == port }))
	})
}

// This reads the rendered rules, and connects to nothing.
func TestTheNetworkPolicyClosesPrivateRanges(t *testing.T) {
	t.Parallel()
	address := func(text string) func(gjson.Result) bool {
		holds := func(cidr gjson.Result) bool {
			return netip.MustParsePrefix(cidr.Str).Contains(netip.MustParseAddr(text))
		}
		return func(peer gjson.Result) bool {
			return peer.Get("ipBlock").Exists() && holds(peer.Get("ipBlock.cidr")) && !slices.ContainsFunc(peer.Get("ipBlock.except").Array(), holds)
		}
	}
	namespace := func(name string) func(gjson.Result) bool {
		return func(peer gjson.Result) bool {
			return peer.Get(`namespaceSelector.matchLabels.kubernetes\.io/metadata\.name`).Str == name
		}
	}
	for values, sender := range map[string]string{"least": roleNode, "most": "proxy"} {
		c := renderChart(t, chartValues(values))
		expect := func(want bool, role string, port int64, what string, to func(gjson.Result) bool) {
			t.Helper()
			if c.allowsEgress(role, port, to) != want {
				t.Errorf("%s: %s to %s on %d: want allowed to be %v", values, role, what, port, want)
			}
		}
		for _, role := range []string{roleNode, sender} {
			for _, private := range []string{"10.1.2.3", "172.31.0.1", "192.168.0.1", "100.64.0.1", "169.254.0.1", "fd00::1", "fe80::1"} {
				expect(false, role, 443, private, address(private))
			}
			for _, public := range []string{"203.0.113.9", "2001:db8::9"} {
				expect(role == sender, role, 443, public, address(public))
			}
			expect(true, role, 53, "DNS", namespace("kube-system"))
			expect(role == roleNode, role, 9093, "the brokers", namespace("redpanda"))
			expect(false, role, 9644, "the brokers", namespace("redpanda"))
		}
		if sender == "proxy" {
			expect(true, roleNode, 4750, "the proxies", func(peer gjson.Result) bool { return selectsPod(peer.Get("podSelector.matchLabels"), c.pod("proxy")) })
			if in := c.object("NetworkPolicy", "proxy").Get("spec.ingress.#(ports.0.port==4750).from.0.podSelector.matchLabels"); !selectsPod(in, c.pod(roleNode)) || selectsPod(in, c.pod(roleAPI)) {
				t.Errorf("the proxies let in %s", in)
			}
		}
	}
}
