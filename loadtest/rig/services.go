package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"hooklane/loadtest/cpu"
	"hooklane/loadtest/sites"
)

// Service names a server of deploy/dev/services.
type Service string

// The services of a cluster.
const (
	Kafka      Service = "kafka"
	Kafka3     Service = "kafka3" // three brokers, in place of Kafka
	Postgres   Service = "postgres"
	ClickHouse Service = "clickhouse"
)

const servicesScript = "deploy/dev/services"

// Services is a private set of servers. It can reach no other set, so what it
// halts is always its own.
type Services struct {
	script, state string
	env           []string
	addresses     map[Service]string
}

// StartServices starts the wanted servers. The working directory must be inside
// the checkout, unless none is wanted. With light set, Kafka costs less CPU to
// start and to warm up, and has a lower top speed. With a network, each of Kafka3's brokers is at one of its sites.
func StartServices(ctx context.Context, light bool, network *sites.Network, wanted ...Service) (s *Services, err error) {
	s = &Services{addresses: map[Service]string{}}
	if len(wanted) == 0 {
		return s, nil
	}
	if s.script, err = findUpwards(servicesScript); err != nil {
		return nil, fmt.Errorf("%w: run from the checkout, or give --brokers and --database", err)
	}
	if s.state, err = os.MkdirTemp("", "hooklane-load-services-"); err != nil {
		return nil, err
	}
	s.env = append(os.Environ(), "HOOKLANE_SERVICES_STATE="+s.state)
	if light {
		s.env = append(s.env, "JDK_JAVA_OPTIONS=-XX:TieredStopAtLevel=1")
	}
	if network != nil {
		var places []string
		for _, site := range network.Sites {
			places = append(places, site.Name+","+site.Address.String()+","+site.Namespace)
		}
		s.env = append(s.env, "HOOKLANE_KAFKA3_SITES="+strings.Join(places, " "))
	}
	for _, name := range wanted {
		exports, err := s.run(ctx, "start", string(name))
		if err == nil {
			s.addresses[name], err = exported(exports, name)
		}
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	if brokers := s.Brokers(); brokers != nil {
		if err := brokers.Restore(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// InstallServices fetches the servers that are missing, and starts none.
func InstallServices(ctx context.Context, wanted ...Service) error {
	script, err := findUpwards(servicesScript)
	for _, name := range wanted {
		if err == nil {
			_, err = (&Services{script: script}).run(ctx, "install", string(name))
		}
	}
	return err
}

func findUpwards(name string) (string, error) {
	dir, err := os.Getwd()
	for ; err == nil; dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
		if dir == filepath.Dir(dir) {
			err = fmt.Errorf("there is no %s here or above", name)
		}
	}
	return "", err
}

func exported(exports string, name Service) (string, error) {
	variable := map[Service]string{
		Kafka: "HOOKLANE_TEST_BROKERS", Kafka3: "HOOKLANE_TEST_BROKERS3", Postgres: "HOOKLANE_TEST_DATABASE",
		ClickHouse: "HOOKLANE_TEST_CLICKHOUSE",
	}[name]
	for line := range strings.Lines(exports) {
		if value, ok := strings.CutPrefix(line, "export "+variable+"="); ok {
			return strings.Trim(value, "'\"\n"), nil
		}
	}
	return "", fmt.Errorf("%s did not export %s", servicesScript, variable)
}

// Address returns the brokers' HOST:PORT between commas, or a database's URL, or "" for a server that is not in the set.
func (s *Services) Address(name Service) string { return s.addresses[name] }

// Move keeps the one Kafka broker to some cores, if it is in the set.
func (s *Services) Move(on *cpu.Set) error {
	if s.addresses[Kafka] == "" {
		return nil
	}
	text, err := os.ReadFile(filepath.Join(s.state, string(Kafka), "pid"))
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	return on.Move(pid)
}

// Halt stops a server and keeps its data. It fails if the server's port stays open.
func (s *Services) Halt(ctx context.Context, name Service) error {
	address, ours := s.addresses[name]
	if !ours {
		return fmt.Errorf("%s was not started by this run", name)
	}
	if _, err := s.run(ctx, "halt", string(name)); err != nil {
		return err
	}
	if u, err := url.Parse(address); (name == Postgres || name == ClickHouse) && err == nil {
		address = u.Host
	}
	if conn, err := net.DialTimeout("tcp", address, time.Second); err == nil {
		return errors.Join(fmt.Errorf("%s still listens after it was halted", name), conn.Close())
	}
	return nil
}

// Resume starts a server that is halted, and waits until it answers. It does nothing for one that is not in the set.
func (s *Services) Resume(ctx context.Context, name Service) error {
	switch {
	case s.addresses[name] == "":
		return nil
	case name == Kafka3:
		return s.Brokers().Restore(ctx)
	}
	_, err := s.run(ctx, "start", string(name))
	return err
}

// ResumeAll resumes every server in the set.
func (s *Services) ResumeAll(ctx context.Context) error {
	for name := range s.addresses {
		if err := s.Resume(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the servers and removes their data.
func (s *Services) Close() error {
	if s.state == "" {
		return nil
	}
	if _, err := s.run(context.Background(), "stop"); err != nil {
		return err
	}
	return os.RemoveAll(s.state)
}

func (s *Services) run(ctx context.Context, args ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, s.script, args...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = s.env, &complaints, time.Second
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", servicesScript, strings.Join(args, " "), err, &complaints)
	}
	return string(out), nil
}
