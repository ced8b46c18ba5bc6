package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/internal/stream/streamtest"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/scenario"
	"hooklane/loadtest/tunnels"
)

// binaryVariable holds the path of hooklane. Where it is set, the test binary
// has been started by a test, and acts as hooklane-load.
const binaryVariable = "LOADTEST_HOOKLANE"

func TestMain(m *testing.M) {
	if os.Getenv(binaryVariable) != "" {
		main()
		return
	}
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "hooklane-build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := rig.Build(context.Background(), dir)
	if err := errors.Join(err, os.Setenv(binaryVariable, binary)); err != nil {
		return err
	}
	m.Run()
	return nil
}

// command returns hooklane-load run with these arguments, and a TMPDIR of its own.
func command(t *testing.T, args string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	cmd := exec.CommandContext(ctx, os.Args[0], slices.Concat(
		[]string{"run", "--hooklane", os.Getenv(binaryVariable), "--floor=50ms", "--partitions=4"}, strings.Fields(args))...)
	dir := t.TempDir()
	if err := os.Chmod(filepath.Dir(dir), 0o711); err != nil { // under root, PostgreSQL runs as another user
		t.Fatal(err)
	}
	cmd.Env = append(os.Environ(), "TMPDIR="+dir)
	t.Cleanup(cancel)
	return cmd
}

type outcome struct {
	scenario.Report
	stdout, stderr string
	exitCode       int
}

func load(t *testing.T, args string) (o outcome) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := command(t, args)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	o.stdout, o.stderr, o.exitCode = string(stdout), stderr.String(), cmd.ProcessState.ExitCode()
	t.Log(o.stderr, o.stdout)
	if strings.Contains(args, "--json") {
		if err := json.Unmarshal(stdout, &o.Report); err != nil {
			t.Fatal(err)
		}
	}
	left, _ := os.ReadDir(strings.TrimPrefix(cmd.Env[len(cmd.Env)-1], "TMPDIR="))
	if len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	return o
}

// wantSound checks what must hold however slow the machine is.
func (o outcome) wantSound(t *testing.T, alsoPassed ...string) {
	t.Helper()
	if o.Accepted == 0 || o.Delivered != o.Accepted || o.Lost+o.BadSignatures+o.BadBodies+o.Strays+o.Refused > 0 {
		t.Error("not every event arrived intact")
	}
	if o.Passed != (o.exitCode == 0) || o.Passed != (o.Err() == nil) {
		t.Errorf("passed is %t, with exit code %d", o.Passed, o.exitCode)
	}
	for _, name := range alsoPassed {
		if !slices.ContainsFunc(o.Checks, func(c scenario.Check) bool { return c.Name == name && c.Passed }) {
			t.Errorf("%s did not pass", name)
		}
	}
}

const (
	tinySteady  = "steady --duration=1s --warm-up=0s --rate=300 --endpoints=4"
	tinyOrdered = "ordered --duration=2s --rate=200 --keys=40 --endpoints=2 --failures=0.05 --backoff=50ms"
)

func TestScenarios(t *testing.T) {
	t.Parallel()
	for args, checks := range map[string][]string{
		tinySteady:  nil,
		tinyOrdered: {"overtaken", "overlaps"},
		"isolation --duration=300ms --warm-up=100ms --rate=200 --endpoints=10 --burst=5":                nil,
		"hostile --duration=2s --warm-up=0s --rate=200 --endpoints=4 --hostile=8":                       {"flood_connections", "drip_connections", "never_read_connections", "stall_connections", "leaked_descriptors", "leaked_goroutines"},
		"crash --duration=1s --rate=100 --endpoints=8":                                                  {"hung_requests", "repeated_s"},
		"noisy --duration=500ms --warm-up=0s --rate=100 --endpoints=4 --takes=100":                      nil,
		"outage --duration=400ms --rate=200 --backlog=2000 --probe-interval=200ms --recover-step=200ms": {"never_arrived"},
		"storm --duration=500ms --rate=200 --endpoints=20 --backoff=1s":                                 nil,
		"hot --duration=1s --reach=200 --answer=50ms --concurrency=100 --node-arg=--max-in-flight=1000": nil,
	} {
		t.Run(strings.Fields(args)[0], func(t *testing.T) {
			t.Parallel()
			load(t, args+" --json").wantSound(t, checks...)
		})
	}
}

func TestFeatures(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"posts", "grpc", "fields", "proxy", "sqs", "pubsub"} {
		t.Run(name, func(t *testing.T) {
			load(t, "feature "+name+" --json --bytes=50000 --duration=300ms --warm-up=0s").wantSound(t)
		})
	}
}

func TestOnBrokers(t *testing.T) {
	t.Parallel()
	profile := filepath.Join(t.TempDir(), "cpu.pprof")
	o := load(t, tinySteady+" --json --no-conventional --cpu-profile="+profile+" --brokers="+strings.Join(streamtest.Brokers(t), ","))
	o.wantSound(t)
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(o.stdout), &fields); err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq(`accepted delivered lost duplicates bad_signatures deliveries_per_s
		p50_ms p99_ms cpu_us_per_delivery floor_cpu_us cpu_ratio peak_rss_mb`) {
		if fields[name] == nil {
			t.Errorf("the report has no %s", name)
		}
	}
	if info, err := os.Stat(profile); err != nil || info.Size() == 0 {
		t.Errorf("no profile: %v", err)
	}
}

func TestAPlantedLossFailsTheRun(t *testing.T) {
	t.Parallel()
	o := load(t, tinySteady+" --json --plant-loss=1 --drain-timeout=3s")
	if o.Lost != 1 || o.Passed || o.exitCode == 0 || !strings.Contains(o.stderr, "lost is 1") {
		t.Errorf("lost %d, exit code %d", o.Lost, o.exitCode)
	}
}

func TestDeadLettersAreNotLost(t *testing.T) {
	t.Parallel()
	o := load(t, "storm --json --duration=2s --rate=20 --endpoints=40 --backoff=200ms --node-arg=--retry-schedule=10ms")
	if o.Failed == 0 || o.Lost != 0 || o.Delivered+o.Failed != o.Accepted {
		t.Errorf("%d accepted, %d delivered, %d failed, %d lost", o.Accepted, o.Delivered, o.Failed, o.Lost)
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"steady --endpoints=0":             "--endpoints must be at least 1",
		"ordered --failures=3":             "such as 0.03",
		"steady --node-arg=--no-such-flag": "--no-such-flag",
	} {
		if o := load(t, args); o.exitCode == 0 || o.stdout != "" || !strings.Contains(o.stderr, want) {
			t.Errorf("%s: exit code %d, and no word of %q", args, o.exitCode, want)
		}
	}
}

func TestTheProxyIsMeasuredBesideAPeer(t *testing.T) {
	t.Parallel()
	binary := os.Getenv(binaryVariable)
	compare := func(peerFlag string) ([]byte, error) {
		return exec.CommandContext(t.Context(), os.Args[0], "proxy", "--json", "--hooklane", binary, "--rounds=1", "--tunnels=1000", "--requests=10000", "--idle=10",
			"--peer", binary+" proxy --listen={port} --ops-listen=0 "+peerFlag).CombinedOutput()
	}
	var costs []tunnels.Cost
	output, err := compare("--allow-cidr=127.0.0.1")
	if err != nil || json.Unmarshal(output, &costs) != nil || len(costs) != 2 || costs[1].CPUUSPerTunnel <= 0 || costs[1].CPUUSPerRequest <= 0 {
		t.Errorf("%v: %s", err, output)
	}
	if output, err := compare(""); err == nil || !bytes.Contains(output, []byte("407")) {
		t.Errorf("a peer that denies all gave %s", output)
	}
}
