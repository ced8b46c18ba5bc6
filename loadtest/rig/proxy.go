package rig

import (
	"context"
	"net"
)

// startProxy starts hooklane proxy, and returns the flag that makes a node use it.
func (r *Rig) startProxy(ctx context.Context) (nodeArg string, err error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address := free.Addr().String()
	free.Close()
	argv := []string{r.binary, "proxy", "--listen=" + address, "--ops-listen=127.0.0.1:0", "--allow-cidr=127.0.0.1/32"}
	if r.Proxy, err = StartProgram(ctx, argv, address); err != nil {
		return "", err
	}
	r.onClose(func() error { r.Proxy.Kill(); return nil })
	return "--egress-proxy=http://" + address, nil
}
