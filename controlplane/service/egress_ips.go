package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"hooklane/internal/model"
)

// egressFreshFor keeps callers without credentials from reaching the database more often.
const egressFreshFor = time.Second

type EgressIP struct {
	IP     string             `json:"ip"`
	Region *string            `json:"region"`
	Status model.EgressStatus `json:"status" enum:"active,upcoming,retiring" doc:"Allow them all. Active and retiring ones send."`
}

type EgressList struct {
	Data []EgressIP `json:"data" nullable:"false"`
}

type EgressChange struct {
	Data []EgressIPChange `json:"data" maxItems:"256" nullable:"false" doc:"Empty withdraws the list, and frees the nodes from it."`
}

type EgressIPChange struct {
	IP     string           `json:"ip"`
	Region Optional[string] `json:"region,omitzero" maxLength:"64"`
	Status string           `json:"status,omitempty" doc:"active (the default), upcoming or retiring."`
}

// egressCache is the list as it was last read. It stands in while the database is away.
type egressCache struct {
	mu     sync.Mutex
	list   model.EgressIPs
	known  bool
	err    error
	readAt time.Time
}

func (s *Server) egressIPs(ctx context.Context) (model.EgressIPs, error) {
	c := &s.egress
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) > egressFreshFor {
		var list model.EgressIPs
		if list, c.err = s.cfg.Registry.EgressIPs(context.WithoutCancel(ctx)); c.err == nil {
			c.list, c.known = list, true
		}
		c.readAt = time.Now()
	}
	if !c.known {
		return nil, c.err
	}
	if len(c.list) > 0 {
		return c.list, nil
	}
	var own model.EgressIPs
	for _, addr := range s.cfg.EgressIPs {
		own = append(own, model.EgressIP{IP: addr, Status: model.EgressActive})
	}
	return own, nil
}

// publicReply lets any page read an answer.
type publicReply[T any] struct {
	Origin      string `header:"Access-Control-Allow-Origin" hidden:"true"`
	ContentType string `header:"Content-Type" hidden:"true"`
	Body        T
}

func (s *Server) listEgressIPs(ctx context.Context, _ *struct{}) (*publicReply[EgressList], error) {
	list, err := s.egressIPs(ctx)
	return &publicReply[EgressList]{"*", jsonType, EgressList{showAll(list, func(e *model.EgressIP) EgressIP {
		return EgressIP{IP: e.IP.String(), Region: orNull(e.Region), Status: e.Status}
	})}}, err
}

func (s *Server) listEgressIPsAsText(ctx context.Context, _ *struct{}) (*publicReply[[]byte], error) {
	list, err := s.egressIPs(ctx)
	text := []byte{}
	for _, e := range list {
		text = append(e.IP.AppendTo(text), '\n')
	}
	return &publicReply[[]byte]{"*", "text/plain; charset=utf-8", text}, err
}

func (s *Server) putEgressIPs(ctx context.Context, in *struct{ Body EgressChange }) (*reply[EgressList], error) {
	var list model.EgressIPs
	for i, given := range in.Body.Data {
		e, err := given.parse(fmt.Sprintf("data[%d]", i), list)
		if err != nil {
			return nil, err
		}
		list = append(list, e)
	}
	err := s.cfg.Registry.SetEgressIPs(ctx, list)
	s.egress.mu.Lock()
	s.egress.readAt = time.Time{}
	s.egress.mu.Unlock()
	if err != nil {
		return nil, err
	}
	shown, err := s.listEgressIPs(ctx, nil)
	return &reply[EgressList]{shown.Body}, err
}

func (c *EgressIPChange) parse(field string, before model.EgressIPs) (e model.EgressIP, err error) {
	if e.IP, err = model.ParseEgressIP(c.IP); err != nil {
		return e, invalidf(field+".ip", "%v", err)
	}
	if slices.ContainsFunc(before, func(other model.EgressIP) bool { return other.IP == e.IP }) {
		return e, invalidf(field+".ip", "is listed twice")
	}
	if e.Region = strings.TrimSpace(c.Region.Value); strings.ContainsFunc(e.Region, unicode.IsControl) {
		return e, invalidf(field+".region", "must be one line of text")
	}
	status, err := choice(field+".status", c.Status, model.EgressActive, model.EgressUpcoming, model.EgressRetiring)
	e.Status = cmp.Or(status, model.EgressActive)
	return e, err
}
