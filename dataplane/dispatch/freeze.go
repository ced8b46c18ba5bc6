package dispatch

import (
	"context"
	"log/slog"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
	"hooklane/lanes"
)

// A process can stand still for a long time: under SIGSTOP, in a paused VM, or while it swaps. By the time it wakes,
// the group may have given its partitions to another node, and it would be a second sender to their endpoints. So after
// a gap in its own work, the loop starts no attempt until the group has answered.
//
// A lease that each heartbeat renews would do the same, but would also stop all sending whenever a broker fails over.
const (
	longestSleep = 500 * time.Millisecond // of an idle loop, so that a longer gap means a freeze
	freezeTime   = 2 * time.Second
)

// freezeGuard belongs to the loop, except for woke.
type freezeGuard struct {
	lastWork           model.Millis
	freezes, confirmed int
	woke               chan struct{} // holds an element while a freeze has not been asked about
}

// tick is called before each attempt, and at least every longestSleep.
func (g *freezeGuard) tick(now model.Millis) {
	if now.Sub(g.lastWork) > freezeTime && g.lastWork > 0 {
		g.freezes++
		select {
		case g.woke <- struct{}{}:
		default:
		}
	}
	g.lastWork = now
}

func (g *freezeGuard) unsure() bool { return g.confirmed < g.freezes }

// confirmAfterFreezes asks the group after each freeze, and then lets the loop send again. It runs until stop is called.
func (lp *loop) confirmAfterFreezes(ctx context.Context, member stream.Member, log *slog.Logger) (stop func()) {
	return task.Background(ctx, func(ctx context.Context) {
		for {
			select {
			case <-lp.frozen.woke:
			case <-ctx.Done():
				return
			}
			// An answer says nothing about a freeze that comes after the question.
			lp.mu.Lock()
			asked := lp.frozen.freezes
			lp.mu.Unlock()
			log.Warn("the process stood still, so sending waits until its partitions are confirmed")
			if member.Confirm(ctx) == nil {
				log.Info("the partitions are confirmed, and sending goes on")
				lp.call(ctx, func(*lanes.Scheduler) { lp.frozen.confirmed = asked })
			}
		}
	})
}
