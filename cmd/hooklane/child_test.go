package main

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hooklane/internal/testutil/need"
)

// runMain makes the test binary act as hooklane. Children built this way share
// the tests' race detector, and a change to any package voids cached results.
const runMain = "HOOKLANE_TEST_RUN_MAIN"

// patience bounds every wait. It is long, because it only ever ends a failure.
const patience = 90 * time.Second

func TestMain(m *testing.M) {
	if os.Getenv(runMain) == "" {
		os.Exit(m.Run())
	}
	go func() { // never outlive the tests, which hold the other end
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	main()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// lacks skips a test for want of something that CI must have.
func lacks(t *testing.T, what string) {
	t.Helper()
	need.Missing(t, "this test needs "+what)
}

// child is a process, and all that it has printed.
type child struct {
	t      *testing.T
	cmd    *exec.Cmd
	exited chan struct{}

	mu      sync.Mutex
	printed strings.Builder
}

// command prepares a program in an empty directory, with none of the user's settings.
func command(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HOOKLANE_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0", "NO_PROXY=*", "no_proxy=*")
	return cmd
}

func hooklane(t *testing.T, args ...string) *exec.Cmd {
	self, err := os.Executable()
	must(t, err)
	cmd := command(t, self, args...)
	cmd.Env = append(cmd.Env, runMain+"=1")
	return cmd
}

// spawn starts cmd, and kills it and its own children when the test ends.
func spawn(t *testing.T, cmd *exec.Cmd) *child {
	t.Helper()
	c := &child{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = c, c
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if cmd.Stdin == nil {
		_, err := cmd.StdinPipe()
		must(t, err)
	}
	must(t, cmd.Start())
	go func() {
		defer close(c.exited)
		_ = cmd.Wait() // wait reports the status
	}()
	t.Cleanup(func() {
		c.kill()
		if strings.Contains(c.output(), "DATA RACE") {
			t.Error("the process has a data race")
		}
		if t.Failed() {
			t.Logf("%q printed:\n%.20000s", cmd.Args[1:], c.output())
		}
	})
	return c
}

func (c *child) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.printed.Write(p)
}

func (c *child) output() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.printed.String()
}

func (c *child) running() bool {
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

// await returns the groups of pattern's first match in the output.
func (c *child) await(pattern string) (groups []string) {
	c.t.Helper()
	re := regexp.MustCompile(pattern)
	eventually(c.t, "output like "+pattern, func() bool {
		running := c.running()
		groups = re.FindStringSubmatch(c.output())
		return groups != nil || !running
	})
	if groups == nil {
		c.t.Fatalf("the process ended without output like %s", pattern)
	}
	return groups[1:]
}

// wait returns the exit status.
func (c *child) wait() int {
	c.t.Helper()
	eventually(c.t, "the process to exit", func() bool { return !c.running() })
	return c.cmd.ProcessState.ExitCode()
}

func (c *child) succeed() {
	c.t.Helper()
	if status := c.wait(); status != 0 {
		c.t.Fatalf("exit status %d", status)
	}
}

func (c *child) fail(message string) {
	c.t.Helper()
	if status := c.wait(); status == 0 || !strings.Contains(c.output(), message) {
		c.t.Fatalf("exit status %d; want a failure that says %q", status, message)
	}
}

func (c *child) terminate() {
	c.t.Helper()
	must(c.t, c.cmd.Process.Signal(syscall.SIGTERM))
}

// stop ends the process as a service manager does, and expects a clean exit.
func (c *child) stop() {
	c.t.Helper()
	c.terminate()
	c.succeed()
}

func (c *child) kill() {
	if c.running() {
		_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL) // it may just have exited
	}
	<-c.exited
}

func expectMatch(t *testing.T, text, pattern string) []string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("no %s in:\n%s", pattern, text)
	}
	return found[1:]
}
