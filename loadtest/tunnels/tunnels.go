// Package tunnels measures what a CONNECT proxy costs: CPU for a new tunnel, CPU
// for a request in one, and memory for an idle one. The clients and the
// destination are in the calling process, and the proxy is in one of its own.
package tunnels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"hooklane/loadtest/rig"
)

// Options are the sizes of a measurement.
type Options struct {
	Rounds   int `default:"5" help:"Each round starts each proxy anew, in turn. The figures are the medians."`
	Tunnels  int `default:"10000" help:"Tunnels to open and close in a round, with one request in each."`
	Requests int `default:"100000" help:"Requests of 2 KB to send through open tunnels."`
	Idle     int `default:"4000" help:"Tunnels to hold open."`
}

// Proxy is how to start one. In Command, {port} stands for the port on 127.0.0.1 that it must listen on.
type Proxy struct {
	Name    string
	Command []string
}

// Cost is what one proxy took.
type Cost struct {
	Proxy           string  `json:"proxy"`
	CPUUSPerTunnel  float64 `json:"cpu_us_per_tunnel"`
	CPUUSPerRequest float64 `json:"cpu_us_per_request"`
	KBPerIdleTunnel float64 `json:"kb_per_idle_tunnel"`
}

// Compare returns a Cost for each proxy.
func Compare(ctx context.Context, o Options, proxies []Proxy) ([]Cost, error) {
	if min(o.Rounds, o.Tunnels, o.Requests, o.Idle) < 1 {
		return nil, errors.New("--rounds, --tunnels, --requests and --idle must be at least 1")
	}
	rounds := make([][]Cost, len(proxies))
	for range o.Rounds {
		for i, p := range proxies {
			cost, err := measure(ctx, o, p)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", p.Name, err)
			}
			rounds[i] = append(rounds[i], cost)
		}
	}
	var medians []Cost
	for i, costs := range rounds {
		median := func(of func(Cost) float64) float64 {
			slices.SortFunc(costs, func(a, b Cost) int { return cmp.Compare(of(a), of(b)) })
			return of(costs[len(costs)/2])
		}
		medians = append(medians, Cost{
			Proxy:           proxies[i].Name,
			CPUUSPerTunnel:  median(func(c Cost) float64 { return c.CPUUSPerTunnel }),
			CPUUSPerRequest: median(func(c Cost) float64 { return c.CPUUSPerRequest }),
			KBPerIdleTunnel: median(func(c Cost) float64 { return c.KBPerIdleTunnel }),
		})
	}
	return medians, nil
}

func measure(ctx context.Context, o Options, p Proxy) (cost Cost, err error) {
	destination, err := startDestination() // a new one, or ports in TIME_WAIT would slow the later rounds
	if err != nil {
		return cost, err
	}
	defer destination.Close()
	c := clients{destination: destination.Addr().String()}
	program, err := start(ctx, p, &c.proxy)
	if err != nil {
		return cost, err
	}
	defer program.Kill()
	// each returns what the proxy used for one of the count things that do does.
	each := func(count int, do func(context.Context, int) error) (cpuUS, kb float64) {
		before, err1 := program.Usage()
		err2 := do(ctx, count)
		after, err3 := program.Usage()
		err = cmp.Or(err, err1, err2, err3)
		microseconds := float64(after.CPU-before.CPU) / float64(time.Microsecond)
		kilobytes := float64(after.RSSBytes-before.RSSBytes) / 1024
		return microseconds / float64(count), kilobytes / float64(count)
	}
	each(o.Tunnels/10+1, c.churn) // to warm up
	cost.CPUUSPerTunnel, _ = each(o.Tunnels, c.churn)
	cost.CPUUSPerRequest, _ = each(o.Requests, c.converse)
	defer c.release()
	_, cost.KBPerIdleTunnel = each(o.Idle, c.hold)
	return cost, err
}

func start(ctx context.Context, p Proxy, address *string) (*rig.Program, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	*address = free.Addr().String()
	_, port, _ := net.SplitHostPort(*address)
	argv := slices.Clone(p.Command)
	for i := range argv {
		argv[i] = strings.ReplaceAll(argv[i], "{port}", port)
	}
	if err := free.Close(); err != nil {
		return nil, err
	}
	return rig.StartProgram(ctx, argv, *address)
}
