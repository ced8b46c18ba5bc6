package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hooklane/internal/stream/streamtest"
	"hooklane/loadtest/capacity"
)

const tinyWorkload = `
rate: 300
endpoints: 20
fan_out: 2
payloads: [{bytes: 300, share: 0.9}, {bytes: 40000, share: 0.1}]
receivers: {latency: 20ms, failures: 0, hangs: 0, idle_timeout: {from: 50ms, to: 100ms}}
`

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func tool(t *testing.T, args string) (string, error) {
	output, err := exec.CommandContext(t.Context(), os.Args[0], strings.Fields(args)...).CombinedOutput()
	return string(output), err
}

func TestPeakPlaysAWorkloadAndSizesAFleet(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "report.html")
	o := load(t, "peak --json --scale=1 --warm-up=1s --duration=2s --history --html="+page+" --workload="+file(t, tinyWorkload))
	if o.Endpoints != 20 || o.Lost+o.BadBodies+o.Strays > 0 || o.Delivered < o.Accepted*3/2 {
		t.Error("the events did not fan out")
	}
	if o.HandshakePercent == 0 || !strings.Contains(o.stdout, "reconnects_resumed_percent") || o.HistoryBytesPerAttempt == 0 {
		t.Error("no idle connection was closed, or no history was kept")
	}
	if html, err := os.ReadFile(page); strings.Count(string(html), "<svg") != 5 {
		t.Errorf("the page lacks its five plots: %v", err)
	}

	report := file(t, o.stdout)
	var predictions capacity.Predictions
	output, _ := tool(t, "plan --json --measured="+report+" --check="+report)
	if err := json.NewDecoder(strings.NewReader(output)).Decode(&predictions); err != nil || len(predictions) != 4 {
		t.Errorf("%v: %s", err, output)
	}
	if output, err := tool(t, "plan --rate=77000 --endpoints=60000 --measured="+report); err != nil || !strings.Contains(output, "scaled to match yours") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestColdCountsOnlyFailuresThatNoReceiverCaused(t *testing.T) {
	t.Parallel()
	args := "cold --json --scale=1 --duration=1s --workload=" + file(t, "rate: 100\nendpoints: 10\nfan_out: 1\nreceivers: {failures: 0.1}")
	load(t, args).wantSound(t, "failures_that_no_receiver_caused")
}

func TestScenariosOfSize(t *testing.T) {
	t.Parallel()
	for args, check := range map[string]string{
		"inflight --requests=40 --answer=1s --farms=2":                   "delivered",
		"lists --endpoints=3000":                                         "endpoints_ms",
		"catalog --endpoints=3000 --busy=20 --rate=100 --duration=500ms": "peak_rss_mb",
	} {
		t.Run(strings.Fields(args)[0], func(t *testing.T) {
			load(t, args+sharedServices(t)).wantSound(t, check)
		})
	}
}

func TestTheConventionalSenderIsMeasuredOnlyIfWanted(t *testing.T) {
	t.Parallel()
	args := tinySteady + " --rate=2000 --json --brokers=" + strings.Join(streamtest.Brokers(t), ",")
	if with, without := load(t, args), load(t, args+" --no-conventional"); with.ConventionalCPUUS <= 0 || without.ConventionalCPUUS != 0 {
		t.Errorf("%v µs with it, and %v without", with.ConventionalCPUUS, without.ConventionalCPUUS)
	}
}

// start runs a program until the test ends, and returns what a pattern finds in the first line of its log that has it.
func start(t *testing.T, pattern, program string, args ...string) []string {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "HOOKLANE_ADMIN_KEY="+adminKey)
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for lines := bufio.NewScanner(log); lines.Scan(); t.Log(lines.Text()) {
		if found := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); found != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return found[1:]
		}
	}
	t.Fatalf("%s ended", program)
	return nil
}

const adminKey = "an-admin-key-for-the-load-test-only"

func TestADeploymentIsLeftAsItWasFound(t *testing.T) {
	t.Parallel()
	service := start(t, `listening.*api\W+(?:http://)?([\d.:]+).*ops\W+(?:http://)?([\d.:]+)`, os.Getenv(binaryVariable), "serve", "--data-dir="+t.TempDir(),
		"--listen=127.0.0.1:0", "--ops-listen=127.0.0.1:0", "--allow-cidr=127.0.0.1/32", "--dns-server=127.0.0.1:1")
	farm := start(t, `control=(\S+)`, os.Args[0], "farm", "--control=127.0.0.1:0", "--listen=127.0.0.1:0", "--domain=127.0.0.1", "--token=right")
	args := tinySteady + " --target=http://" + service[0] + " --node-ops=http://" + service[1] + " --admin-key=" + adminKey + " --farm=" + farm[0]

	if o := load(t, args+" --farm-token=wrong"); o.exitCode == 0 || !strings.Contains(o.stderr, "refused the token") {
		t.Error("the farm took a wrong token")
	}
	o := load(t, args+" --json --farm-token=right")
	if o.wantSound(t); o.PeakRSSMB == 0 {
		t.Error("the node's memory was not read from its metrics")
	}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+service[0]+"/v1/endpoint_export", nil)
	request.Header.Set("Authorization", "Bearer "+adminKey)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if tenants, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || strings.Contains(string(tenants), "load_") {
		t.Errorf("%d: %s", response.StatusCode, tenants)
	}
}

func TestPlanCoversTheWholeFleet(t *testing.T) {
	t.Parallel()
	printed, err := tool(t, "workload")
	if err != nil {
		t.Fatal(err)
	}
	output, err := tool(t, "plan --json --rate=77000 --endpoints=60000 --workload="+file(t, printed))
	var plan capacity.Plan
	if err != nil || json.Unmarshal([]byte(output), &plan) != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for name := range strings.FieldsSeq(`nodes recorders node_cores node_memory_mb node_descriptors partitions egress_addresses
		egress_out_mbit_s broker_storage_gb history_storage_gb`) {
		if !slices.ContainsFunc(plan.Lines, func(l capacity.Line) bool { return l.Name == name && l.Value > 0 && l.Basis != capacity.Measured }) {
			t.Errorf("%s is missing, or passes for measured", name)
		}
	}
	for args, want := range map[string]string{
		"--rate=1":              "rate must be from",
		"--events-per-day=1,5M": "such as 500000000",
		"--events-per-day=500M --history=postgres":     "postgres cannot carry",
		"--utilization=70":                             "such as 0.7",
		"--measured=" + file(t, "rate: 1"):             "is not the output of",
		"--check=" + file(t, `{"scenario":"steady"}`):  "not of peak",
		"--workload=" + file(t, "servers: {hangs: 0}"): "servers",
	} {
		if output, err := tool(t, "plan "+args); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: %s", args, output)
		}
	}
}
