package egress

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloudwego/netpoll"

	"hooklane/internal/task"
)

const (
	// inputBufferBytes fits a usual response. netpoll's default is eight times that,
	// and every connection holds one.
	inputBufferBytes = 1 << 10

	// gatherTime is how long a busy poller lets responses collect. To sleep in the kernel and be woken
	// costs more than to read a response, so it must not happen for each.
	gatherTime = 2 * time.Millisecond
	// A poller that has had no input for wakeGap has been asleep.
	wakeGap = 50 * time.Microsecond
	// Only a response that took slowResponse makes its poller wait, so a node whose receivers are all quick never does.
	slowResponse = 20 * gatherTime
)

// pollers stands for netpoll's pollers, which belong to the process. There is one for each core.
var pollers struct {
	mu   sync.Mutex
	all  []poller
	next int // netpoll gives each new connection to its pollers in turn, and this follows it
}

var startNetpoll = sync.OnceValue(func() (err error) {
	netpoll.LinkBufferCap = inputBufferBytes
	pollers.all = make([]poller, runtime.GOMAXPROCS(0))
	for i := range pollers.all {
		err = errors.Join(err, netpoll.Configure(netpoll.Config{
			PollerNum:    i + 1,
			BufferSize:   inputBufferBytes,
			LoadBalance:  netpoll.RoundRobin,
			LoggerOutput: io.Discard, // it would log a line for many of the peers that reset their connections
			// Callbacks run on the poller itself, and not on a goroutine for each response.
			Runner: func(_ context.Context, callback func()) { callback() },
		}))
		// The pollers start now, while there are descriptors for them, and one by one, so that each has a name.
		task.Named(context.Background(), "poller", i, func(context.Context) { netpoll.Initialize() })
	}
	return err
})

// register gives a descriptor to netpoll, and returns the poller that has it.
func register(fd int) (netpoll.Connection, *poller, error) {
	pollers.mu.Lock()
	defer pollers.mu.Unlock()
	pollers.next = (pollers.next + 1) % len(pollers.all)
	conn, err := netpoll.NewFDConnection(fd)
	return conn, &pollers.all[pollers.next], err
}

// poller is what the callbacks of one poller share.
type poller struct {
	idleSince atomic.Int64 // a time.Duration since processStart
	_         [120]byte    // keeps pollers out of each other's cache lines
}

var processStart = time.Now()

// wake begins a callback, and returns for how long the poller had none. The poller's own work must
// not count, or a peer whose input takes a while would make it sleep with other input waiting.
func (p *poller) wake() (idle time.Duration) {
	return time.Since(processStart) - time.Duration(p.idleSince.Load())
}

// rest ends a callback.
func (p *poller) rest() { p.idleSince.Store(int64(time.Since(processStart))) }

// worthGathering reports whether the poller was woken for a response that had taken a while,
// and not long after the one before. Then more are coming, and it should wait for them to collect.
func worthGathering(idle, took time.Duration) bool {
	return took >= slowResponse && wakeGap < idle && idle < gatherTime
}
