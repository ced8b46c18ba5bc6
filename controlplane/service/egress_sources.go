package service

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/task"
)

const (
	// keepSources outlasts a region's outage, during which merchants must not be told to drop its addresses.
	keepSources = 7 * 24 * time.Hour
	// A source that goes on being seen is stored again after resaveSourceAfter.
	resaveSourceAfter = time.Hour
)

// noteSource needs t.mu.
func (t *nodeTable) noteSource(source store.EgressSource) {
	if source.Seen > t.sources[source.IP].Seen {
		t.sources[source.IP] = source
	}
	if len(t.sources) > maxNodes {
		byAge := func(a, b store.EgressSource) int { return cmp.Compare(a.Seen, b.Seen) }
		delete(t.sources, slices.MinFunc(slices.Collect(maps.Values(t.sources)), byAge).IP)
	}
}

// recentSources returns, by address, those that nodes have reported, together with some stored ones.
func (t *nodeTable) recentSources(stored []store.EgressSource) []store.EgressSource {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, source := range stored {
		t.noteSource(source)
	}
	maps.DeleteFunc(t.sources, func(_ netip.Addr, s store.EgressSource) bool { return time.Since(s.Seen.Time()) > keepSources })
	return slices.SortedFunc(maps.Values(t.sources), func(a, b store.EgressSource) int { return a.IP.Compare(b.IP) })
}

// defaultEgressIPs lists some addresses, and after them the other sources.
func defaultEgressIPs(own []netip.Addr, sources []store.EgressSource) (list model.EgressIPs) {
	for _, ip := range own {
		list = append(list, model.EgressIP{IP: ip, Status: model.EgressActive})
	}
	for _, source := range sources {
		if i := slices.Index(own, source.IP); i >= 0 {
			list[i].Region = source.Region
		} else {
			list = append(list, model.EgressIP{IP: source.IP, Region: source.Region, Status: model.EgressActive})
		}
	}
	return list
}

// runSources stores the addresses of the nodes that have a region, until ctx ends.
func (s *core) runSources(ctx context.Context) error {
	saved := map[netip.Addr]store.EgressSource{}
	for task.Sleep(ctx, time.Second) == nil {
		if err := s.saveSources(ctx, saved); err != nil && !errors.Is(err, store.ErrUnavailable) && ctx.Err() == nil {
			s.Logger.Warn("cannot store the nodes' addresses; trying again", "error", err)
		}
	}
	return nil
}

func (s *core) saveSources(ctx context.Context, saved map[netip.Addr]store.EgressSource) error {
	expired := model.MillisOf(time.Now().Add(-keepSources))
	maps.DeleteFunc(saved, func(_ netip.Addr, source store.EgressSource) bool { return source.Seen < expired })
	for _, source := range s.nodes.recentSources(nil) {
		last := saved[source.IP]
		if source.Region == "" || source.Region == last.Region && source.Seen.Sub(last.Seen) < resaveSourceAfter {
			continue
		}
		if err := errors.Join(s.Store.EgressSources.Save(ctx, source), s.Store.EgressSources.DeleteBefore(ctx, expired)); err != nil {
			return err
		}
		saved[source.IP] = source
	}
	return nil
}
