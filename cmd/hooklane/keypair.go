package main

import (
	"crypto/tls"
	"log/slog"
	"sync"
	"time"
)

const keyPairFreshFor = time.Second

// keyPair is a certificate in files, which a renewal may replace at any time.
type keyPair struct {
	certFile, keyFile string
	log               *slog.Logger

	mu     sync.Mutex
	pair   *tls.Certificate
	read   time.Time
	broken bool
}

func (k *keyPair) load() error {
	pair, err := tls.LoadX509KeyPair(k.certFile, k.keyFile)
	if k.read = time.Now(); err == nil {
		k.pair = &pair
	}
	return err
}

// current keeps the last good pair, since the two files are not replaced at once.
func (k *keyPair) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.read) > keyPairFreshFor {
		err := k.load()
		if err != nil && !k.broken {
			k.log.Warn("cannot read the API's certificate again; keeping the last one", "error", err)
		}
		k.broken = err != nil
	}
	return k.pair, nil
}
