package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// egressFreshFor is how often, at most, callers without credentials can make the service read the database.
const egressFreshFor = time.Second

// EgressIPs manages the published list of the addresses that webhooks come from.
type EgressIPs subject

// EgressIP is an address that webhooks come from.
type EgressIP struct {
	IP     string             `json:"ip"`
	Region *string            `json:"region"`
	Status model.EgressStatus `json:"status" enum:"active,upcoming,retiring" doc:"Allow them all. Active and retiring ones send."`
}

// EgressList is all the addresses.
type EgressList struct {
	Data []EgressIP `json:"data" nullable:"false"`
}

// EgressChange replaces the list.
type EgressChange struct {
	Data []EgressIPChange `json:"data" maxItems:"256" nullable:"false" doc:"Empty withdraws the list, and frees the nodes from it."`
}

// EgressIPChange is one address of a new list.
type EgressIPChange struct {
	IP     string           `json:"ip"`
	Region Optional[string] `json:"region,omitzero" maxLength:"64"`
	Status string           `json:"status,omitempty" choices:"active,upcoming,retiring" doc:"By default active."`
}

// egressCache is the list as it was last read. It stands in while the database is down.
type egressCache struct {
	mu     sync.Mutex
	list   model.EgressIPs
	known  bool
	err    error
	readAt time.Time
}

func (e *egressCache) get(ctx context.Context, from *registry.Registry) (model.EgressIPs, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.readAt) > egressFreshFor {
		list, err := from.EgressIPs(context.WithoutCancel(ctx))
		if err == nil {
			e.list, e.known = list, true
		}
		e.err, e.readAt = err, time.Now()
	}
	if !e.known {
		return nil, e.err
	}
	return e.list, nil
}

func (e *egressCache) expire() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.readAt = time.Time{}
}

// reportedSource is an address that a node has said that it sends from.
type reportedSource struct {
	region string
	seen   time.Time
}

// keepSources outlasts a region's outage, during which merchants must not be told to drop its addresses.
const keepSources = 7 * 24 * time.Hour

// noteSources needs t.mu.
func (t *nodeTable) noteSources(status *model.NodeStatus, seen time.Time) {
	for _, ip := range status.EgressIPs {
		if old, known := t.sources[ip]; seen.After(old.seen) && (known || len(t.sources) < maxNodes) {
			t.sources[ip] = reportedSource{status.Region, seen}
		}
	}
}

// egressIPs returns some addresses, and after them those that nodes have reported.
func (t *nodeTable) egressIPs(own []netip.Addr) (list model.EgressIPs) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.sources, func(_ netip.Addr, s reportedSource) bool { return time.Since(s.seen) > keepSources })
	others := slices.SortedFunc(maps.Keys(t.sources), netip.Addr.Compare)
	for _, ip := range slices.Concat(own, slices.DeleteFunc(others, func(ip netip.Addr) bool { return slices.Contains(own, ip) })) {
		list = append(list, model.EgressIP{IP: ip, Region: t.sources[ip].region, Status: model.EgressActive})
	}
	return list
}

// List returns the published addresses or, if none are published, this process's own and the nodes'.
// It needs no credentials.
func (s EgressIPs) List(ctx context.Context, by auth.Caller) (EgressList, error) {
	return run(ctx, s.core, by, OpListEgressIPs, nil, listEgressIPs)
}

func listEgressIPs(ctx context.Context, c *call) (EgressList, error) {
	list, err := c.egress.get(ctx, c.Registry)
	if len(list) == 0 {
		loading, cancel := context.WithTimeout(ctx, egressFreshFor)
		defer cancel()
		_ = c.nodes.loadRecent(loading, c.Stream, c.Names.Replies) // or their next reports will say the same
		list = c.nodes.egressIPs(c.EgressIPs)
	}
	return EgressList{showAll(list, func(e *model.EgressIP) EgressIP {
		return EgressIP{IP: e.IP.String(), Region: orNull(e.Region), Status: e.Status}
	})}, err
}

// Put replaces the list, and tells the tenants.
func (s EgressIPs) Put(ctx context.Context, by auth.Caller, change EgressChange) (EgressList, error) {
	return run(ctx, s.core, by, OpPutEgressIPs, change, func(ctx context.Context, c *call) (EgressList, error) {
		var list model.EgressIPs
		for i, given := range change.Data {
			e, err := given.parse(fmt.Sprintf("data[%d]", i), list)
			if err != nil {
				return EgressList{}, err
			}
			list = append(list, e)
		}
		err := c.Registry.SetEgressIPs(ctx, list)
		c.egress.expire() // even a change that failed may be saved
		if err != nil {
			return EgressList{}, err
		}
		return listEgressIPs(ctx, c)
	})
}

func (c *EgressIPChange) parse(field string, before model.EgressIPs) (e model.EgressIP, err error) {
	if e.IP, err = model.ParseEgressIP(c.IP); err != nil {
		return e, invalidf(field+".ip", "%v", err)
	}
	if slices.ContainsFunc(before, func(other model.EgressIP) bool { return other.IP == e.IP }) {
		return e, invalidf(field+".ip", "is listed twice")
	}
	e.Region = strings.TrimSpace(c.Region.Value)
	if strings.ContainsFunc(e.Region, unicode.IsControl) {
		return e, invalidf(field+".region", "must be one line of text")
	}
	status, err := choice(field+".status", c.Status, model.EgressActive, model.EgressUpcoming, model.EgressRetiring)
	e.Status = cmp.Or(status, model.EgressActive)
	return e, err
}
