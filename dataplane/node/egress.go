package node

import (
	"errors"

	"hooklane/dataplane/egress"
	"hooklane/dataplane/queues"
	"hooklane/internal/model"
	"hooklane/resolver"
)

// EgressConfig says how a node reaches receivers.
type EgressConfig struct {
	Resolver resolver.Config
	Client   egress.Config // without its resolver, which the node makes
}

// senders are a node's ways out: one for URLs, and one for tenants' queues.
type senders struct {
	resolver *resolver.Resolver
	http     *egress.Client
	queues   *queues.Sender
}

func (n *Node) openSenders() error {
	cfg := n.cfg.Egress
	names, err := resolver.New(cfg.Resolver)
	if err != nil {
		return err
	}
	cfg.Client.Dial.Resolver = names
	client, err := egress.New(cfg.Client)
	if err != nil {
		names.Close()
		return err
	}
	n.senders = senders{resolver: names, http: client, queues: queues.New(client, n.cfg.Metrics)}
	return nil
}

func (s senders) maxConnections() int { return s.http.MaxConns() }

func (s senders) close() error {
	defer s.resolver.Close()
	return errors.Join(s.queues.Close(), s.http.Close())
}

var errStranded = errors.New("this node has no address that /v1/egress_ips lists as active or retiring, " +
	"so it sends nothing and keeps its work: change the list, or --egress-ip")

// applyEgressList limits the node to the source addresses that the operator has published.
func (n *Node) applyEgressList(list model.EgressIPs) (canSend bool) {
	canSend = n.senders.http.Publish(list)
	if canSend {
		n.cfg.Logger.Info("applied the egress list", "sending", list.Sending())
	} else {
		n.cfg.Logger.Error(errStranded.Error(), "sending", list.Sending())
	}
	return canSend
}
