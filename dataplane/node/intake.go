package node

import (
	"path/filepath"
	"time"

	"hooklane/dataplane/catalog"
	"hooklane/dataplane/intake"
	"hooklane/internal/source"
)

const catalogDir = "catalog"

// IntakeConfig says how events are read and turned into deliveries.
type IntakeConfig struct {
	Sources     source.Set
	Repeats     intake.RepeatLimits
	RetryWindow time.Duration
	MemoryBytes int64 // for deferred events
}

// openIntake builds the catalog, and the intake that routes events by it.
func (n *Node) openIntake() {
	cfg := &n.cfg
	n.catalog = catalog.New(catalog.Config{
		Stream:     cfg.Stream,
		Topic:      cfg.Names.Config,
		MasterKeys: cfg.Sealer.Fingerprints(),
		Dir:        filepath.Join(cfg.DataDir, catalogDir),
		Metrics:    cfg.Metrics,
		Logger:     cfg.Logger,
		Publish:    n.applyEgressList,
	})
	n.intake = intake.New(intake.Config{
		Stream: cfg.Stream, Names: cfg.Names, Catalog: n.catalog, Window: cfg.Window,
		Sources: cfg.Intake.Sources, Repeats: cfg.Intake.Repeats, RetryWindow: cfg.Intake.RetryWindow,
		MaxEventBytes: cfg.MaxEventBytes, MemoryBytes: cfg.Intake.MemoryBytes, SpareDiskBytes: cfg.Disk.spareForEvents,
		Metrics: cfg.Metrics, Logger: cfg.Logger, Tracer: cfg.Tracer,
	})
}
