package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/replay"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/fair"
	"hooklane/internal/model"
)

// TenantField is the name under which a caller names the tenant that it acts for.
const TenantField = "Hooklane-Tenant"

// call is one request that has been admitted. It may run several operations, one after another.
type call struct {
	*core
	caller  auth.Caller
	tenant  string       // whose shares the call uses; empty if an operator acts for no one tenant
	memory  AnswerMemory // may be nil
	prepaid *limiter     // the rate limit that has counted the request already, if any
}

type callKey struct{}

// AnswerMemory bounds the payloads in answers, which stay in memory for as long as a caller is slow to read them.
type AnswerMemory interface {
	// Hold waits until the tenant has room for mostBytes, and then calls load. The bytes that load
	// returns stay counted until the answer has been sent.
	Hold(ctx context.Context, tenant string, mostBytes int64, load func() (bytes int64)) error
}

// Admit lets a front end refuse a request before it reads the body, and count the request as open until the answer is
// sent and done is called. The methods that it calls under the returned context count as one call toward the rate
// limit, but for publishes, which each count. They still check the permissions that they need.
func (s *Service) Admit(
	ctx context.Context, by auth.Caller, op Operation, memory AnswerMemory,
) (_ context.Context, done func(), err error) {
	ctx, c, done, err := s.core.admit(ctx, by, op)
	if err != nil {
		return ctx, nil, s.Explain(err)
	}
	c.memory = memory
	return ctx, done, nil
}

func (s *core) admit(ctx context.Context, by auth.Caller, op Operation) (context.Context, *call, func(), error) {
	if !by.Can(auth.Identified) {
		return ctx, nil, nil, auth.Error("this call needs credentials")
	}
	tenant, _ := by.Tenant()
	c, admitted := ctx.Value(callKey{}).(*call)
	if !admitted || c.tenant != tenant {
		c, admitted = &call{core: s, tenant: tenant}, false
	}
	c.caller = by
	if err := cmp.Or(c.payFor(op), op.authorize(by)); err != nil {
		return ctx, nil, nil, err
	}
	if op.Permission == auth.Publish {
		if limit := s.nodes.limitPassedBy(tenant); limit != "" {
			return ctx, nil, nil, s.shares.over(limit)
		}
	}
	if admitted {
		return ctx, c, func() {}, nil
	}
	done, err := s.shares.openCall(tenant)
	if err != nil {
		return ctx, nil, nil, err
	}
	ctx = fair.WithParty(context.WithValue(ctx, callKey{}, c), "caller "+tenant)
	if err := c.checkSession(ctx); err != nil {
		done()
		return ctx, nil, nil, err
	}
	return ctx, c, done, nil
}

// payFor counts the request toward the rate limit of an operation, unless it has been counted there.
func (c *call) payFor(op Operation) error {
	limit := c.limiters.calls
	if op.Permission == auth.Publish {
		limit = c.limiters.publishes
	}
	if c.prepaid == limit || op.traits&unmetered != 0 {
		return nil
	}
	err := limit.take(c.caller)
	if err == nil {
		c.prepaid = limit
	}
	return err
}

// checkSession refuses a portal session that has been revoked, or whose tenant
// has since been deleted, as the id may be another's by now.
func (c *call) checkSession(ctx context.Context) error {
	signedInAt, isSession := c.caller.SignedInAt()
	if !isSession {
		return nil
	}
	endedUntil, err := c.Store.SignOuts.EndedUntil(ctx, c.tenant, c.caller.Actor())
	if err == nil && signedInAt <= endedUntil {
		return auth.Error("the session has been ended")
	}
	return err
}

// run takes a call through the steps in the package's comment. input is the struct whose tags hold limits, or nil.
func run[Out any](
	ctx context.Context, s *core, by auth.Caller, op Operation, input any,
	work func(context.Context, *call) (Out, error),
) (out Out, err error) {
	defer func() {
		if errors.Is(err, registry.ErrUnpublished) || errors.Is(err, replay.ErrBroker) {
			s.broker.failing.Store(true)
		}
		if err != nil {
			var none Out
			out, err = none, s.explain(err)
		}
	}()
	if op.Permission == auth.Public {
		return work(ctx, &call{core: s})
	}
	ctx, c, done, err := s.admit(ctx, by, op)
	if err != nil {
		return out, err
	}
	defer done()
	if op.Permission == auth.Publish { // the hot path: its input is bytes, and it is not audited
		c.prepaid = nil
		return work(ctx, c)
	}
	if err := checkLimits(input); err != nil {
		return out, err
	}
	ctx = store.WithActivity(ctx, store.Activity{Actor: by.Actor(), Action: op.Name, Credential: by.Credential()})
	return idempotently(ctx, c, op, func(ctx context.Context) (none Out, _ error) {
		if op.traits&usesBroker != 0 {
			if err := s.broker.admit(ctx); err != nil {
				return none, err
			}
		}
		if op.traits&usesHistory != 0 && s.History == nil {
			return none, historyOff("")
		}
		return work(ctx, c)
	})
}

// runDelete is run for an operation that has no result.
func runDelete(ctx context.Context, s *core, by auth.Caller, op Operation, work func(context.Context, *call) error) error {
	_, err := run(ctx, s, by, op, nil, func(ctx context.Context, c *call) (struct{}, error) {
		return struct{}{}, work(ctx, c)
	})
	return err
}

// audit logs a call that changes nothing in the database. If audit fails, the call must fail too.
func (c *call) audit(ctx context.Context, tenant, object, detail string) error {
	return c.Store.Audit.Record(ctx, tenant, object, detail)
}

// auditFields makes the audit log name the fields of a change, but not their values.
func auditFields[Change any](ctx context.Context, change *Change) context.Context {
	return store.WithDetail(ctx, givenFields(change))
}

// operatorOnly refuses a tenant that has given a field that only the operator may set.
func (c *call) operatorOnly(field string, given bool) error {
	if given && !c.caller.IsOperator() {
		return forbidden("only the admin key or an operator key may set " + field).at(field)
	}
	return nil
}

// chooseTenant returns the tenant of a new object. The caller, the object or both may name it.
func (c *call) chooseTenant(named string) (string, error) {
	switch {
	case c.tenant == "" && named == "":
		return "", Invalid("tenant_required", "tenant", "is required: give it in the body, or in the header "+TenantField)
	case c.tenant != "" && named != "" && c.tenant != named:
		return "", Invalid("tenant_mismatch", "tenant",
			fmt.Sprintf("is %q in the body, but the call is for %q", named, c.tenant))
	case c.tenant == "" && !c.caller.Scope().Includes(named):
		message := fmt.Sprintf("the key is for the tenants that start with %q, and not for %q", c.caller.TenantPrefix(), named)
		return "", forbidden(message).at("tenant")
	}
	return cmp.Or(c.tenant, named), nil
}

// chooseValidTenant is chooseTenant for a name that has not been checked yet.
func (c *call) chooseValidTenant(named string) (string, error) {
	tenant, err := c.chooseTenant(strings.TrimSpace(named))
	if err != nil {
		return "", err
	}
	if _, err := model.ParseTenant(tenant); err != nil {
		return "", Invalid("tenant_invalid", "tenant", err.Error())
	}
	return tenant, nil
}

// keyScope returns all that an operator's key may see, whichever tenant the call acts for.
func keyScope(by auth.Caller) tenancy.Scope { return tenancy.Prefixed(by.TenantPrefix()) }
