package farm

import (
	"cmp"
	"slices"
)

// Group is farms that share a run's endpoints in turn. Each knows them all.
type Group []*Client

// Of returns the farm that plays an endpoint.
func (g Group) Of(endpoint int) *Client { return g[endpoint%len(g)] }

// RootsPEM returns the authorities behind the farms' certificates.
func (g Group) RootsPEM() (all []byte) {
	for _, c := range g {
		all = slices.Concat(all, c.RootPEM)
	}
	return all
}

// Add is Client.Add.
func (g Group) Add(secrets ...string) error {
	return g.each(func(c *Client) error { return c.Add(secrets...) })
}

// Behave is Client.Behave.
func (g Group) Behave(from, to int, b Behaviour) error {
	return g.each(func(c *Client) error { return c.Behave(from, to, b) })
}

// Sync is Client.Sync.
func (g Group) Sync() error { return g.each((*Client).Sync) }

func (g Group) each(do func(*Client) error) (err error) {
	for _, c := range g {
		err = cmp.Or(err, do(c))
	}
	return err
}
