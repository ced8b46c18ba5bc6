package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"hooklane/cmd/hooklane/internal/unwrap"
	"hooklane/internal/seal"
)

// wrapFlags say who unwraps a wrapped master key.
type wrapFlags struct {
	KMSKey      string `name:"kms-key" placeholder:"ID" help:"The only KMS key that may unwrap a master key written kms:BLOB: an id, an alias or an ARN. By default, whichever wrapped it."`
	KMSRegion   string `name:"kms-region" placeholder:"REGION" help:"Its region. By default that of the ARN, or as for AWS's own tools, which is also how credentials are found."`
	KMSEndpoint string `name:"kms-endpoint" placeholder:"URL" help:"Where KMS is, if not at the region's public address."`

	VaultAddr      string `env:"VAULT_ADDR" placeholder:"URL" help:"The Vault that unwraps a master key written vault:v1:…."`
	VaultToken     string `env:"VAULT_TOKEN" placeholder:"TOKEN" help:"A token that may decrypt with --vault-key."`
	VaultTokenFile string `placeholder:"FILE" help:"Holds the token, as Vault Agent writes it. It beats --vault-token."`
	VaultNamespace string `env:"VAULT_NAMESPACE" placeholder:"NAME" help:"The namespace of the transit engine."`
	VaultMount     string `default:"transit" help:"Where the transit engine is mounted."`
	VaultKey       string `default:"hooklane" help:"The name of the transit key."`
	VaultCAFile    string `name:"vault-ca-file" env:"VAULT_CACERT" placeholder:"FILE" help:"The roots that Vault's certificate is checked against, in place of the system's."`
}

// sealer unwraps those of some master keys that are wrapped. origin says where they were written.
func (f *wrapFlags) sealer(ctx context.Context, origin, keys string) (_ *seal.Sealer, err error) {
	if f.KMSEndpoint != "" && !isPrivateURL(f.KMSEndpoint) {
		return nil, errors.New("--kms-endpoint must start with https://, or with http:// on loopback")
	}
	services := unwrap.Services{KMS: unwrap.KMS{Key: f.KMSKey, Region: f.KMSRegion, Endpoint: f.KMSEndpoint}}
	if strings.Contains(strings.ToLower(keys), "vault:") { // otherwise, Vault's variables are meant for another program
		if services.Vault, err = f.vault(); err != nil {
			return nil, err
		}
	}
	if keys, err = services.Keys(ctx, keys); err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	sealer, err := seal.New(keys)
	if err != nil {
		return nil, fmt.Errorf(`%s %w, or be wrapped and start with "kms:" or "vault:"`, origin, err)
	}
	return sealer, nil
}

func (f *wrapFlags) vault() (v unwrap.Vault, err error) {
	switch u, _ := url.Parse(f.VaultAddr); {
	case f.VaultAddr == "":
		return v, errors.New("a master key that Vault wrapped needs --vault-addr or VAULT_ADDR")
	case !isPrivateURL(f.VaultAddr) || u.User != nil:
		return v, errors.New("--vault-addr must start with https://, or with http:// on loopback, and hold no password")
	}
	v = unwrap.Vault{
		Address: f.VaultAddr, Token: f.VaultToken, Namespace: f.VaultNamespace, Mount: f.VaultMount, Key: f.VaultKey,
	}
	if f.VaultTokenFile != "" {
		token, err := os.ReadFile(kong.ExpandPath(f.VaultTokenFile))
		if err != nil {
			return v, fmt.Errorf("--vault-token-file: %w", err)
		}
		v.Token = strings.Trim(string(token), "\ufeff \t\r\n")
	}
	v.TLS, err = tlsFiles{prefix: "--vault", ca: f.VaultCAFile}.config()
	return v, err
}
