package node

import (
	"errors"

	"hooklane/dataplane/conns"
	"hooklane/dataplane/egress"
	"hooklane/dataplane/queues"
	"hooklane/internal/model"
	"hooklane/resolver"
)

// EgressConfig says how a node reaches receivers.
type EgressConfig struct {
	Resolver  resolver.Config
	Conns     conns.Config // without its resolver, which the node makes
	UserAgent string

	SvixHeaders bool // as in egress.Config
}

// senders are a node's clients for webhooks and for tenants' queues, and the connections that they share.
type senders struct {
	resolver *resolver.Resolver
	pool     *conns.Pool
	http     *egress.Client
	queues   *queues.Sender
}

func (n *Node) openSenders() error {
	cfg := n.cfg.Egress
	names, err := resolver.New(cfg.Resolver)
	if err != nil {
		return err
	}
	cfg.Conns.Dial.Resolver = names
	pool, err := conns.New(cfg.Conns)
	if err != nil {
		names.Close()
		return err
	}
	n.senders = senders{resolver: names, pool: pool, queues: queues.New(pool, cfg.UserAgent)}
	n.senders.http, err = egress.New(pool, egress.Config{
		UserAgent: cfg.UserAgent, SvixHeaders: cfg.SvixHeaders, Metrics: n.cfg.Metrics,
	})
	if err != nil {
		n.senders.close()
	}
	return err
}

func (s senders) close() {
	s.pool.Close()
	s.resolver.Close()
}

var errNoEgressAddress = errors.New("this node has no address that /v1/egress_ips lists as active or retiring, " +
	"so it sends nothing and keeps its work: change the list, or --egress-ip")

// applyEgressList limits the node to the source addresses that the operator has published.
func (n *Node) applyEgressList(list model.EgressIPs) (canSend bool) {
	canSend = n.senders.pool.Publish(list)
	if canSend {
		n.cfg.Logger.Info("applied the egress list", "sending", list.Sending())
	} else {
		n.cfg.Logger.Error(errNoEgressAddress.Error(), "sending", list.Sending())
	}
	return canSend
}
