package capacity

import (
	"fmt"
	"math"
)

// storeCost is what a history store costs, by the scenario record on events of 2 KB.
type storeCost struct {
	recorderUS, serverUS float64 // of CPU for an attempt, with its share of an event
	perS                 float64 // attempts, in the run
	rowBytes             float64 // for an attempt, without payloads

	// oneWriter says that more servers add nothing, so a plan goes no further than the run did.
	oneWriter bool
	// sharded says that each server takes only a part of the writes.
	sharded bool
}

// referenceStores holds the runs that docs/design/performance.md describes.
func referenceStores() map[string]storeCost {
	return map[string]storeCost{
		"sqlite":     {recorderUS: 138, perS: 6600, rowBytes: 2200, oneWriter: true},
		"postgres":   {recorderUS: 26, serverUS: 54, perS: 18500, rowBytes: 2500, oneWriter: true},
		"clickhouse": {recorderUS: 13, serverUS: 17, perS: 62000, rowBytes: 140},
		"cassandra":  {recorderUS: 163, serverUS: 611, perS: 2300, rowBytes: 1300, sharded: true},
	}
}

const (
	// zstdUSPerKB is what a recorder that keeps up spends on compression, which in record it had no time for.
	zstdUSPerKB = 4
	// recordUSPerKB is the rest of what a further kilobyte of an event costs the recorder, and about what it costs the store.
	recordUSPerKB = 3
	// payloadShare of an event's bytes is stored, behind payloadRowBytes.
	payloadShare, payloadRowBytes = 0.6, 80
	// storeHeadroom is for reads, and for the merges and vacuums of a store that is full.
	storeHeadroom = 2

	coresPerRecorder, coresPerAPI = 2, 2
)

// apiUS is what the API spends on an event of 2 KB, by the scenario feature.
var apiUS = map[string]float64{"topic": 0, "batches": 10, "posts": 81}

const apiUSPerKB = 2

func (s *sizing) api() {
	us := apiUS[s.Publish]
	if us > 0 {
		us += apiUSPerKB * s.extraKB()
	}
	used := s.eventsPerS * us / 1e6
	replicas, left := s.spread(ceil(used / (coresPerAPI * s.Utilization)))
	s.add("api_cores_in_use", used, Extrapolated, "for events that come as: "+s.Publish+"; without reads and the portal")
	s.add("api_replicas", float64(replicas), Extrapolated, fmt.Sprintf("of %d cores; %d carry the peak", coresPerAPI, left))
}

// scaled returns a store's costs for this workload's sizes.
func (s *sizing) scaled(kind string) storeCost {
	c, eventsPerAttempt := s.stores[kind], s.eventsPerS/s.load.Rate
	before, extra := c.recorderUS+c.serverUS, recordUSPerKB*s.extraKB()*eventsPerAttempt
	c.recorderUS += extra + zstdUSPerKB*s.extraKB()*eventsPerAttempt
	if kind == "clickhouse" {
		c.recorderUS += zstdUSPerKB * s.eventBytes / 1024 * eventsPerAttempt
	}
	if c.serverUS > 0 {
		c.serverUS += extra
	}
	c.perS *= before / (c.recorderUS + c.serverUS)
	return c
}

func (s *sizing) history() {
	kind := s.Fleet.History
	if kind == "auto" {
		kind = "postgres"
		if s.load.Rate > s.scaled(kind).perS*s.Utilization {
			kind = "clickhouse"
		}
	}
	s.Plan.History = kind
	const noticesUS = 1 // for an attempt, even with no history
	c := storeCost{recorderUS: noticesUS}
	if kind != "none" {
		c = s.scaled(kind)
	}
	used := c.recorderUS * s.load.Rate / 1e6
	recorders, left := s.spread(ceil(used / (coresPerRecorder * s.Utilization)))
	if kind == "sqlite" {
		recorders, left, s.HistoryReplicas = 1, 1, 1
		if s.Zones > 1 {
			s.problem("sqlite is a file on one machine, so it cannot serve several zones: use --zones 1, or --history postgres")
		}
	} else if kind != "postgres" {
		s.add("database_servers", float64(min(2, s.Zones)), Calculated, "small ones of PostgreSQL, for the endpoints and the keys")
	}
	s.add("recorder_cores_in_use", used, Extrapolated, "from one recorder")
	s.add("recorders", float64(recorders), Extrapolated, fmt.Sprintf("of %d cores; %d carry the peak", coresPerRecorder, left))
	if kind != "none" {
		s.historyServers(kind, c)
		s.historyStorage(kind, c)
	}
}

func (s *sizing) historyServers(kind string, c storeCost) {
	if most := c.perS * s.Utilization; c.oneWriter && s.load.Rate > most {
		s.problem("%s cannot carry %.0f attempts a second: it was measured at %.0f, of which a plan uses %.0f. "+
			"Use --history clickhouse, or give --measured a run of record on your own server", kind, s.load.Rate, c.perS, most)
	}
	if c.serverUS == 0 {
		return
	}
	perCopy, usable := storeHeadroom*c.serverUS*s.load.Rate/1e6, float64(s.HistoryCores)*s.Utilization
	servers := s.HistoryReplicas
	if c.sharded {
		servers *= ceil(perCopy / usable)
	} else if perCopy > usable {
		s.problem("each %s server takes all the writes, and so needs --history-cores %.0f", kind, math.Ceil(perCopy/s.Utilization))
	}
	s.add("history_cores_in_use", perCopy, Extrapolated, fmt.Sprintf("by %s for each copy: twice its measured writes, for reads and merges", kind))
	s.add("history_servers", float64(servers), Extrapolated, fmt.Sprintf("of %d cores, for %d copies", s.HistoryCores, s.HistoryReplicas))
}

func (s *sizing) historyStorage(kind string, c storeCost) {
	keepPayloads, payloadBytes := min(s.PayloadRetention, s.HistoryRetention), payloadShare*s.load.MeanBytes()+payloadRowBytes
	copies := float64(s.HistoryReplicas) / 1e9
	rows := copies * s.load.Rate * c.rowBytes * s.meanSeconds(s.HistoryRetention)
	payloads := copies * s.eventsPerS * payloadBytes * s.meanSeconds(keepPayloads)
	s.add("history_storage_gb", rows+payloads, Extrapolated,
		fmt.Sprintf("the next two, for %d copies of %.0f GB in %s", s.HistoryReplicas, (rows+payloads)/float64(s.HistoryReplicas), kind))
	s.add("history_rows_gb", rows, Extrapolated, fmt.Sprintf("for %v, at %.0f bytes an attempt", s.HistoryRetention, c.rowBytes))
	s.add("history_payloads_gb", payloads, Extrapolated,
		fmt.Sprintf("for %v, if they compress to %.0f%%", keepPayloads, 100*payloadShare))
}
