package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const keyPairFreshFor = time.Second

type certFlags struct {
	TLSCert string `name:"tls-cert" type:"path" placeholder:"FILE" help:"A PEM chain, with which --listen speaks HTTPS. It is read again when it changes."`
	TLSKey  string `name:"tls-key" type:"path" placeholder:"FILE" help:"Its private key."`
}

func (f *certFlags) check() error {
	if (f.TLSCert == "") != (f.TLSKey == "") {
		return errors.New("--tls-cert and --tls-key must be given together")
	}
	return nil
}

// serverTLS returns nil without a certificate.
func (f *certFlags) serverTLS(log *slog.Logger) (*tls.Config, error) {
	if f.TLSCert == "" {
		return nil, nil
	}
	pair := &keyPair{certFile: f.TLSCert, keyFile: f.TLSKey, log: log}
	if err := pair.load(); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{GetCertificate: pair.current, NextProtos: []string{"http/1.1"}}, nil
}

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
	k.read = time.Now()
	if err == nil {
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
			k.log.Warn("cannot read --tls-cert again; keeping the last one", "error", err)
		}
		k.broken = err != nil
	}
	return k.pair, nil
}
