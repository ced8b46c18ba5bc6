package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"

	"hooklane/resolver"
)

// The destination's faults, beside resolver.ErrBlocked.
var (
	ErrRefused    = errors.New("the connection was refused")
	ErrReset      = errors.New("the connection was accepted and reset")
	ErrTimeout    = errors.New("connecting timed out")
	ErrUnroutable = errors.New("there is no route")
	ErrFamily     = errors.New("the sender has no address of its family")
)

// ErrLocal is wrapped by local faults. Their texts name no address of the
// sender, so a tenant may be shown them.
var ErrLocal = errors.New("the sender")

// Local faults, beside resolver.ErrUnavailable.
var (
	ErrExhausted = fmt.Errorf("%w ran out of sockets", ErrLocal)
	ErrNoSource  = fmt.Errorf("%w has no published address to send from", ErrLocal)
	ErrProxy     = fmt.Errorf("%w's proxy failed", ErrLocal)
)

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// TimedOut reports whether err is a deadline of any kind.
func TimedOut(err error) bool {
	return isAny(err, context.DeadlineExceeded, os.ErrDeadlineExceeded, syscall.ETIMEDOUT)
}

// classify turns the error of a direct connection into one of this package's errors.
func classify(err error, from Source) error {
	op, _ := errors.AsType[*net.OpError](err)
	call, _ := errors.AsType[*os.SyscallError](err)
	to, _ := op.Addr.(*net.TCPAddr)
	switch {
	case call != nil && call.Syscall == "bind" && errors.Is(err, syscall.EADDRNOTAVAIL): // the source address is gone
		return ErrNoSource
	// A machine with no IPv6 address gives the same error as one with no free port.
	case errors.Is(err, syscall.EADDRNOTAVAIL) && !from.Local.IsValid() && to.IP.To4() == nil,
		isAny(err, syscall.ENETUNREACH, syscall.EHOSTUNREACH, syscall.EAFNOSUPPORT):
		return ErrUnroutable
	case isAny(err, syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, // descriptors or memory
		syscall.EADDRNOTAVAIL, syscall.EADDRINUSE): // ports
		return ErrExhausted
	case TimedOut(err):
		return ErrTimeout
	case errors.Is(err, syscall.ECONNRESET): // before we had seen that it was open
		return ErrReset
	default:
		return ErrRefused
	}
}

// mostInformative picks the error to report when no address works. An address that we
// could not try might have worked; an address that we have no route to says the least.
func mostInformative(errs []error) error {
	rank := func(err error) int {
		switch {
		case isAny(err, ErrFamily, ErrUnroutable):
			return 1
		case errors.Is(err, ErrNoSource): // or a node with one family would never blame a dual-stack endpoint
			return 2
		case isAny(err, ErrLocal, resolver.ErrBlocked):
			return 4
		}
		return 3
	}
	return slices.MaxFunc(errs, func(a, b error) int { return rank(a) - rank(b) })
}

// NameError is the resolver's error, which may be resolver.ErrBlocked or resolver.ErrUnavailable.
type NameError struct{ error }

// Unwrap returns the resolver's error.
func (e NameError) Unwrap() error { return e.error }
