//go:build !race

package main

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"hooklane/internal/seal"
)

func TestComposeWiresUpACluster(t *testing.T) {
	needs(t, "openssl")
	config := []string{"--file", "compose/compose.yaml", "config", "--format", "json"}
	expectToolRefusal(t, deployTool(t, "docker-compose", append([]string{"--env-file", tempFile(t, "")}, config...)...), "make-env")

	envFile := filepath.Join(t.TempDir(), "env")
	makeEnv := func() string {
		stdoutOf(t, deployTool(t, "bash", "compose/make-env", envFile))
		return readText(t, envFile)
	}
	if first := makeEnv(); makeEnv() != first {
		t.Error("make-env replaced the keys")
	}
	services := gjson.Get(stdoutOf(t, deployTool(t, "docker-compose", append([]string{"--env-file", envFile}, config...)...)), "services")

	var roles, ops []string
	for name, service := range services.Map() {
		for _, port := range service.Get("ports").Array() {
			if port.Get("host_ip").Str != "127.0.0.1" {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
		}
		for _, source := range service.Get(`volumes.#(type=="bind")#.source`).Array() {
			_, err := os.Stat(source.Str)
			must(t, err)
		}
		if !service.Get("build").Exists() {
			continue
		}
		readText(t, filepath.Join(service.Get("build.context").Str, service.Get("build.dockerfile").Str))
		serve := composeLaunch(service).parse(t).Serve
		_, err := seal.New(serve.MasterKey)
		must(t, err)
		if !strings.Contains(services.Get("redpanda.command").Raw, "advertise-kafka-addr=internal://"+string(serve.Stream.Brokers[0])+",") {
			t.Errorf("%s looks for Redpanda at %s", name, serve.Stream.Brokers)
		}
		password := services.Get("postgres.environment.POSTGRES_PASSWORD").Str
		if strings.Contains(serve.Database, ":"+password+"@postgres:") == serve.runs(roleNode) {
			t.Errorf("%s has the database %q", name, serve.Database)
		}
		_, port, err := net.SplitHostPort(string(serve.OpsListen))
		must(t, err)
		roles, ops = append(roles, serve.Roles...), append(ops, name+":"+port)
	}
	if slices.Sort(roles); !slices.Equal(roles, []string{roleAPI, roleNode, roleNode, roleRecorder}) {
		t.Errorf("the roles are %v", roles)
	}

	stdoutOf(t, deployTool(t, "promtool", "check", "config", "compose/prometheus.yaml"))
	scraped := textsOf(yamlDocuments(t, readText(t, deployDir+"/compose/prometheus.yaml"))[0].Get(`scrape_configs.#(job_name=="hooklane").static_configs.0.targets`))
	slices.Sort(scraped)
	if slices.Sort(ops); !slices.Equal(scraped, ops) {
		t.Errorf("Prometheus scrapes %v, not %v", scraped, ops)
	}
}

func TestComposeAddsClickHouse(t *testing.T) {
	needs(t, "openssl")
	envFile := filepath.Join(t.TempDir(), "env")
	stdoutOf(t, deployTool(t, "bash", "compose/make-env", envFile))
	services := gjson.Get(stdoutOf(t, deployTool(t, "docker-compose", "--env-file", envFile,
		"--file", "compose/compose.yaml", "--file", "compose/compose.clickhouse.yaml", "config", "--format", "json")), "services")

	server := services.Get("clickhouse")
	readText(t, server.Get(`volumes.#(type=="bind").source`).Str)
	login := server.Get("environment.CLICKHOUSE_USER").Str + ":" + server.Get("environment.CLICKHOUSE_PASSWORD").Str
	for name, keeps := range map[string]bool{"api": true, "recorder": true, "node-1": false} {
		service := services.Get(name)
		l := composeLaunch(service)
		l.parse(t)
		if got := l.env["HOOKLANE_HISTORY"]; strings.HasPrefix(got, "clickhouse://"+login+"@clickhouse:") != keeps {
			t.Errorf("%s has the history %q", name, got)
		}
		if waits := service.Get("depends_on"); waits.Get("clickhouse").Exists() != keeps || !waits.Get("redpanda").Exists() {
			t.Errorf("%s waits for %s", name, waits)
		}
	}
}

func composeLaunch(service gjson.Result) launch {
	l := launch{args: textsOf(service.Get("command")), env: map[string]string{}}
	for name, value := range service.Get("environment").Map() {
		l.env[name] = value.Str
	}
	return l
}

func textsOf(array gjson.Result) (texts []string) {
	for _, item := range array.Array() {
		texts = append(texts, item.String())
	}
	return texts
}

func yamlDocuments(t *testing.T, text string) (documents []gjson.Result) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document map[string]any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents
		}
		must(t, err)
		encoded, err := json.Marshal(document)
		must(t, err)
		documents = append(documents, gjson.ParseBytes(encoded))
	}
}
