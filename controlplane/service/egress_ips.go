package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/store"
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
	stored []store.EgressSource // read only while there is no list
	known  bool
	err    error
	readAt time.Time
}

func (e *egressCache) get(ctx context.Context, c *call) (model.EgressIPs, []store.EgressSource, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.readAt) > egressFreshFor {
		e.err, e.readAt = e.read(context.WithoutCancel(ctx), c), time.Now()
	}
	if !e.known {
		return nil, nil, e.err
	}
	return e.list, e.stored, nil
}

func (e *egressCache) read(ctx context.Context, c *call) error {
	list, err := c.Registry.EgressIPs(ctx)
	var stored []store.EgressSource
	if err == nil && len(list) == 0 {
		stored, err = c.Store.EgressSources.Latest(ctx, maxNodes)
	}
	if err == nil {
		e.list, e.stored, e.known = list, stored, true
	}
	return err
}

func (e *egressCache) expire() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.readAt = time.Time{}
}

// List returns the published addresses or, if none are published, this process's own and the nodes'.
// It needs no credentials.
func (s EgressIPs) List(ctx context.Context, by auth.Caller) (EgressList, error) {
	return run(ctx, s.core, by, OpListEgressIPs, nil, listEgressIPs)
}

func listEgressIPs(ctx context.Context, c *call) (EgressList, error) {
	list, stored, err := c.egress.get(ctx, c)
	if len(list) == 0 {
		loading, cancel := context.WithTimeout(ctx, egressFreshFor)
		defer cancel()
		_ = c.nodes.loadRecent(loading, c.Stream, c.Names.Replies) // or their next reports will say the same
		list = defaultEgressIPs(c.EgressIPs, c.nodes.recentSources(stored))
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
