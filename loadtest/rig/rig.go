package rig

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"hooklane/internal/testutil/dnstest"
	"hooklane/internal/testutil/pgtest"
	"hooklane/loadtest/cpu"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/sites"
	"hooklane/loadtest/traffic"
)

const apiName = "api"

// ErrNoDisk is StartService's error where Config.DiskBytes cannot be met.
var ErrNoDisk = errors.New("a disk of a given size needs Linux, and the right to mount")

// Config describes a rig.
type Config struct {
	Binary string // of hooklane; if empty, it is found or built
	Self   string // this program, whose commands receivers and conventional it starts
	Farms  int    // processes of receivers; one by default
	Setup  farm.Setup
	Remote
	// Brokers, if set, puts the node in a process of its own, and sends events
	// straight to the topic. Otherwise one process runs every role.
	Brokers    []string
	Database   string // a PostgreSQL server, on which the rig makes a database of its own
	Partitions int
	Nodes      int      // more than one needs Brokers
	Args       []string // for every process
	NodeArgs   []string
	NodeCPUs   *cpu.Set // nil means this process's
	History    bool
	// HistoryStore is a server on which the rig makes a database for the history. By default that is Database.
	HistoryStore string
	LogDir       string // if set, keeps each process's log

	// Network, if set, puts the nodes at its sites in turn, as regions. All else is at its first site.
	Network *sites.Network

	Through   Interface // that Publish uses
	Proxy     bool      // nodes send through a hooklane proxy
	OpenFiles int       // if set, each process's limit
	DiskBytes int64     // if set, the size of each node's disk

	Observe func(farm.Request)
	Abort   func(error) // called when a process dies; it must end the context of the rig's calls
	Logger  *slog.Logger
}

// Rig is one run's processes. Publish may run beside any method but Close and
// DeadEvents; the others are for one goroutine.
type Rig struct {
	Farms   farm.Group
	Tenants traffic.Tenants
	Nodes   []*Node
	Proxy   *Program // nil unless the Config asks for one

	config              Config
	dir, binary         string
	adminKey, masterKey string
	client, grpcClient  *http.Client
	closers             []func() error
	farmPIDs            []int

	cluster           *cluster // nil on one machine
	database          string
	history           historyStore
	apiArgs, nodeArgs []string
	api               atomic.Pointer[server]
	batch             []byte
	endpointIDs       map[int]string // by number
	tenants           []string       // that were made on a Target
}

// Open starts the farm. The service stays down until StartService, so that
// baselines have the machine to themselves.
func Open(ctx context.Context, c Config) (*Rig, error) {
	dir, err := os.MkdirTemp("", "hooklane-load-")
	if err != nil {
		return nil, err
	}
	masterKey := make([]byte, 32)
	rand.Read(masterKey)
	r := &Rig{
		Tenants: "shop_", config: c, dir: dir, adminKey: rand.Text() + rand.Text(),
		masterKey:  base64.StdEncoding.EncodeToString(masterKey),
		grpcClient: newGRPCClient(), endpointIDs: map[int]string{},
		client: &http.Client{
			Transport:     &http.Transport{MaxIdleConnsPerHost: maxCalls},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	r.onClose(func() error { return os.RemoveAll(dir) })
	if c.Target == "" {
		r.binary, err = FindBinary(ctx, c.Binary, dir, c.Logger)
	}
	if err == nil {
		err = r.openFarms(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// StartService starts Hooklane, able to reach the farm, and waits until it is
// ready. Of the nodes, it starts only the first.
func (r *Rig) StartService(ctx context.Context) error {
	if r.config.Target != "" {
		return r.joinTarget(ctx)
	}
	names, err := dnstest.Start()
	if err != nil {
		return err
	}
	r.onClose(func() error { names.Close(); return nil })
	local := r.Farms[0] // the others differ only in their ports
	names.Set("*."+local.Domain, local.Addr.Addr())
	rootFile := filepath.Join(r.dir, "root.pem")
	if err := os.WriteFile(rootFile, r.Farms.RootsPEM(), 0o600); err != nil {
		return err
	}
	shared := []string{
		"--listen=127.0.0.1:0", "--ops-listen=127.0.0.1:0", "--partitions=" + strconv.Itoa(r.config.Partitions),
		"--allow-cidr=" + local.Addr.Addr().String() + "/32", "--dns-server=" + names.Addr().String(), "--ca-file=" + rootFile,
	}
	shared = append(shared, r.config.Args...)
	if r.config.Proxy {
		arg, err := r.startProxy(ctx)
		if err != nil {
			return err
		}
		shared = append(shared, arg)
	}
	if !r.config.History { // whose store shares the machine with what is measured
		shared = append(shared, "--history=none")
	}
	if r.config.Database != "" {
		url, drop, err := pgtest.Create(ctx, r.config.Database)
		if err != nil {
			return fmt.Errorf("--database: %w", err)
		}
		r.onClose(drop)
		r.database = url
	}
	if r.history, err = r.openHistoryStore(ctx); err != nil {
		return fmt.Errorf("--history-store: %w", err)
	}
	r.nodeArgs = shared
	if len(r.config.Brokers) > 0 {
		if r.cluster, err = openCluster(ctx, r.config.Brokers, "hooklane-load-"+runName()+"."); err != nil {
			return err
		}
		r.onClose(r.cluster.close)
		shared = append(shared, "--brokers="+strings.Join(r.config.Brokers, ","), "--topic-prefix="+r.cluster.prefix)
		r.apiArgs = slices.Concat(shared, []string{"--roles=api,recorder", "--data-dir=" + filepath.Join(r.dir, "api")})
		r.nodeArgs = slices.Concat(shared, []string{"--roles=node"})
		if err := r.StartAPI(ctx); err != nil {
			return err
		}
		r.onClose(func() error { r.api.Load().stop(os.Kill); return nil })
	}
	for i := range max(r.config.Nodes, 1) {
		name := "node" + strconv.Itoa(i+1)
		n := &Node{Name: name, rig: r, dir: filepath.Join(r.dir, name)}
		if network := r.config.Network; network != nil {
			n.site = network.Sites[1+i%(len(network.Sites)-1)]
		}
		r.Nodes = append(r.Nodes, n)
		if r.config.DiskBytes > 0 {
			unmount, err := mountDisk(n.dir, r.config.DiskBytes)
			if err != nil {
				return err
			}
			r.onClose(unmount)
		}
		r.onClose(n.Kill)
	}
	return r.Nodes[0].Start(ctx)
}

// StartAPI starts the process with the API and the recorder. It needs brokers.
func (r *Rig) StartAPI(ctx context.Context) error {
	api, err := r.serve(ctx, apiName, nil, r.apiArgs)
	if err == nil {
		r.api.Store(api)
	}
	return err
}

// StopAPI ends it with SIGTERM.
func (r *Rig) StopAPI() error { return r.api.Load().end(syscall.SIGTERM) }

// FirstPartitions returns how many partitions the topics were made with.
func (r *Rig) FirstPartitions() int { return r.config.Partitions }

func runName() string { return strings.ToLower(rand.Text()[:12]) }

func (r *Rig) onClose(undo func() error) { r.closers = append(r.closers, undo) }

// Close ends the processes, and removes their topics and files.
func (r *Rig) Close() (err error) {
	r.client.CloseIdleConnections()
	r.grpcClient.CloseIdleConnections()
	for _, undo := range slices.Backward(r.closers) {
		err = errors.Join(err, undo())
	}
	return err
}
