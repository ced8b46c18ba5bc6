package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"hooklane/cmd/hooklane/internal/cli"
	"hooklane/cmd/hooklane/internal/datadir"
	"hooklane/internal/seal"
)

// What the data dir holds, beside the node's retry log.
const (
	adminKeyFile  = "admin.key"
	masterKeyFile = "master.key"
	databaseFile  = "hooklane.db"
	historyFile   = "history.db"
	streamDir     = "stream"
	membersDir    = "members"
	topicsFile    = "topics"
)

const strongKeyBytes = 16

// loadSealer uses the given master key, or else the one in the data dir.
func loadSealer(ctx context.Context, given string, wrap *wrapFlags, dir *datadir.Dir, log *slog.Logger) (*seal.Sealer, error) {
	key, origin := given, "--master-key"
	if given == "" {
		origin = dir.Path(masterKeyFile)
		if dir.Has(databaseFile) && !dir.Has(masterKeyFile) {
			return nil, fmt.Errorf("the data dir is sealed with a master key that it does not hold: "+
				"set --master-key, or restore %s", origin)
		}
		var err error
		key, err = keepKey(dir, masterKeyFile, func() string {
			log.Info("generating the master key; back it up, because endpoints cannot be read without it", "file", origin)
			return seal.NewMasterKey()
		})
		if err != nil {
			return nil, err
		}
	}
	return wrap.sealer(ctx, origin, key)
}

// loadAdminKeys returns the given admin keys, or else those in the data dir. The newest comes first.
func loadAdminKeys(given string, dir *datadir.Dir, log *slog.Logger) (keys []string, err error) {
	if given == "" {
		given, err = keepKey(dir, adminKeyFile, func() string {
			log.Info("generating the admin key; send it to the API as a bearer token", "file", dir.Path(adminKeyFile))
			return "hla_" + rand.Text()
		})
	}
	keys = cli.SplitAdminKeys(given)
	switch {
	case err != nil:
	case len(keys) == 0:
		err = errors.New("--admin-key must not be empty")
	case slices.ContainsFunc(keys, func(key string) bool { return len(key) < strongKeyBytes }):
		log.Warn("the admin key is short enough to guess; make one with `openssl rand -hex 24`")
	}
	return keys, err
}

// keepKey reads a key from the data dir, saving a new one first if there is none.
func keepKey(dir *datadir.Dir, name string, generate func() string) (string, error) {
	if !dir.Has(name) {
		if err := dir.WriteLine(name, generate()); err != nil {
			return "", err
		}
	}
	return dir.ReadLine(name)
}
