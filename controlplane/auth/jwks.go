package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/singleflight"
)

const (
	keysFreshFor = 5 * time.Minute
	// keysUsableFor carries tenants through an outage of the issuer.
	keysUsableFor = 24 * time.Hour
	// keysFetchGap keeps made-up key ids from turning into requests to the issuer.
	keysFetchGap     = 10 * time.Second
	keysFetchTimeout = 5 * time.Second
	maxKeySetBytes   = 1 << 20
)

// ErrKeysUnavailable means that a JWT could not be checked, because its issuer does not answer.
var ErrKeysUnavailable = errors.New("the keys that sign JWTs cannot be fetched")

// keySet is a copy of the operator's JSON Web Key Set (JWKS).
type keySet struct {
	url     string
	client  *http.Client
	log     *slog.Logger
	fetches singleflight.Group

	mu             sync.Mutex
	keys           []jose.JSONWebKey
	fetched, tried time.Time
}

func newKeySet(url string, log *slog.Logger) *keySet {
	return &keySet{url: url, log: log, client: &http.Client{
		Timeout: keysFetchTimeout, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// find returns the keys with an id, or all keys if the id is empty. It waits for the
// issuer only if it has no usable key.
func (s *keySet) find(ctx context.Context, id string) ([]jose.JSONWebKey, error) {
	keys, age := s.known(id)
	if len(keys) > 0 && age < keysFreshFor {
		return keys, nil
	}
	refreshed := s.fetches.DoChan("", func() (any, error) { s.refresh(); return nil, nil })
	if len(keys) > 0 && age < keysUsableFor {
		return keys, nil
	}
	select {
	case <-refreshed:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	keys, age = s.known(id)
	if age >= keysUsableFor {
		return nil, ErrKeysUnavailable
	}
	return keys, nil
}

func (s *keySet) known(id string) (keys []jose.JSONWebKey, age time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	otherID := func(k jose.JSONWebKey) bool { return id != "" && k.KeyID != id }
	return slices.DeleteFunc(slices.Clone(s.keys), otherID), time.Since(s.fetched)
}

// refresh is never run twice at once, so tried needs no lock.
func (s *keySet) refresh() {
	if time.Since(s.tried) < keysFetchGap {
		return
	}
	keys, err := s.fetch()
	s.tried = time.Now()
	if err != nil {
		s.log.Warn("cannot fetch the JWKS", "error", err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys, s.fetched = keys, s.tried
}

func (s *keySet) fetch() (keys []jose.JSONWebKey, err error) {
	response, err := s.client.Get(s.url)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer was %d", response.StatusCode)
	}
	var set struct{ Keys []json.RawMessage }
	if err := json.NewDecoder(io.LimitReader(response.Body, maxKeySetBytes)).Decode(&set); err != nil {
		return nil, err
	}
	for _, text := range set.Keys { // RFC 7517 says to skip keys of unknown kinds
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no public key for signing")
	}
	return keys, nil
}
