package neighbours

import (
	"context"
	"time"
)

const (
	kb = 1000
	mb = 1000 * kb
)

// Case is one way to take too much.
type Case struct {
	Name string
	Flood

	// What it needs of the service.
	NodeArgs  []string
	OpenFiles int   // a limit for each process
	DiskBytes int64 // the size of the node's disk
	History   bool

	// What must come of it.
	Crashes bool   // the node is killed, which the quiet tenants feel
	MayFail bool   // deliveries may end as failed
	Limit   string // that a 429 must name, at full scale

	play       func(*Driver, context.Context) // by default, it publishes the flood
	afterwards func(*Driver, context.Context) // once the endpoints are healed
}

// Cases returns them all.
func Cases() []Case {
	large := Flood{Tenants: 1, Endpoints: 20, Events: 100, EventBytes: mb}
	paused, fields := large, large
	paused.Paused, fields.Fields = true, []string{"items.sku"}
	onSmallDisk := paused
	onSmallDisk.Events = 81

	return []Case{
		{Name: "paused", Flood: paused},
		{Name: "wide", Flood: Flood{Tenants: 1, Endpoints: 2000, Events: 1000, EventBytes: kb}},
		{Name: "fields", Flood: fields},
		{Name: "batches", Flood: Flood{Tenants: 6, Events: 23 * 1000, EventBytes: 16 * kb}},
		{
			Name: "hanging", Flood: Flood{Tenants: 40, Endpoints: 20, Events: 1, EventBytes: mb, receivers: hanging},
			play: publishAndHold(20 * time.Second),
		},
		{
			Name:     "hanging-10mib",
			Flood:    Flood{Tenants: 40, Endpoints: 20, Events: 1, EventBytes: 10 << 20, receivers: hanging},
			NodeArgs: []string{"--max-event-bytes=10MiB"}, play: publishAndHold(20 * time.Second),
		},
		{Name: "disk", Flood: onSmallDisk, DiskBytes: 2000 * mb},
		{
			Name: "failing", Flood: Flood{Tenants: 1, Endpoints: 20, Events: 100, EventBytes: kb, receivers: failing},
			NodeArgs: []string{"--failing-after=200ms", "--disable-after=2s"}, MayFail: true,
			play: publishAndHold(16 * time.Second),
		},
		{Name: "uploads", play: (*Driver).stallUploads},
		{Name: "connections", OpenFiles: 4096, play: (*Driver).holdConnections},
		{
			Name: "tests", Flood: Flood{Tenants: 1, Endpoints: 1, receivers: hanging},
			Limit: "open_pings", play: (*Driver).testAHangingEndpoint,
		},
		{
			Name: "filters",
			Flood: Flood{
				Tenants: 1, Endpoints: 5, Events: 1000, EventBytes: 1320, // 30 items
				Filter: `data.items.exists(i, i.sku in ["A-17", "A-18"])`,
			},
		},
		{
			Name: "backlog", Flood: Flood{Tenants: 1, Endpoints: 4, Events: 400, EventBytes: mb, Paused: true, Ordered: true},
			DiskBytes: 1200 * mb, MayFail: true, Limit: "waiting_bytes", play: (*Driver).fillTheDisk,
		},
		{Name: "burst", Flood: Flood{Tenants: 2, Endpoints: 2, Events: 150_000, EventBytes: 2 * kb, onTopic: true}},
		{Name: "junk", play: (*Driver).writeJunk},
		{Name: "streams", play: (*Driver).stallStreams},
		{
			Name: "answers", Flood: Flood{Tenants: 1, Events: 8, EventBytes: mb},
			History: true, play: (*Driver).leaveAnswersUnread,
		},
		{Name: "keys", play: (*Driver).guessKeys},
		{Name: "changes", Flood: Flood{Tenants: 1, Endpoints: 20}, play: (*Driver).churn},
		{
			Name: "replays", Flood: Flood{Tenants: 1, Endpoints: 20, Events: 50, EventBytes: mb},
			History: true, afterwards: (*Driver).replayAll,
		},
		{
			Name:    "crash",
			Flood:   Flood{Tenants: 2, Endpoints: 20, Events: 2000, EventBytes: 100 * kb, PerBatch: 50, Ordered: true},
			Crashes: true, play: (*Driver).publishAndCrash,
		},
	}
}
