//go:build !race

package main

import (
	"encoding/base64"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hooklane/internal/seal"
	"hooklane/internal/testutil/awstest"
)

// unaffiliated rids a command of the user's AWS and Vault, and keeps it from cloud metadata.
func unaffiliated(t *testing.T, cmd *exec.Cmd, env ...string) *exec.Cmd {
	cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "AWS_") || strings.HasPrefix(v, "VAULT_") })
	cmd.Env = append(append(cmd.Env, "HOME="+t.TempDir(), "AWS_EC2_METADATA_DISABLED=true",
		"SNOWFLAKE_DISABLE_PLATFORM_DETECTION=true"), // or a driver in the vault program asks for the metadata at every start
		env...)
	return cmd
}

// keyring runs a site with variables, and checks that no process shows or stores a secret.
type keyring struct {
	*site
	env, secrets []string
}

func (k *keyring) run(flags ...string) *child {
	c := spawn(k.t, unaffiliated(k.t, k.command(append(flags, "--log-level", "debug")...), k.env...))
	k.t.Cleanup(func() { k.expectNoSecret("the log", c.output()) })
	return c
}

func (k *keyring) serve(flags ...string) *keyring {
	k.child = k.run(flags...)
	k.api = "http://" + k.await(`msg=listening api=(\S+) `)[0]
	k.adminKey = strings.TrimSpace(readText(k.t, filepath.Join(k.dataDir, adminKeyFile)))
	return k
}

func (k *keyring) expectNoSecret(where, text string) {
	for i, secret := range k.secrets {
		if strings.Contains(text, secret) {
			k.t.Errorf("%s holds secret %d", where, i)
		}
	}
}

// adopt goes from the plain key to the same one wrapped, and then rotates to a fresh one.
func (k *keyring) adopt(plain, wrapped, fresh string) {
	k.secrets = append(k.secrets, plain, wrapped, fresh)
	r := k.newReceiver()
	k.serve("--master-key", plain).register(r)
	k.stop()
	k.serve("--master-key", " "+fresh+",\r\n"+wrapped+"\n").publish("before")
	r.awaitDelivered("before")
	k.post(http.StatusOK, "/v1/master_key/rotate", "")
	k.stop()
	k.run("--master-key", wrapped).fail("another master key")
	k.serve("--master-key", fresh).publish("after")
	r.awaitDelivered("after")
	k.stop()
	must(k.t, filepath.WalkDir(k.dataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			k.expectNoSecret(path, readText(k.t, path))
		}
		return err
	}))
}

func TestAMasterKeyWrappedByKMS(t *testing.T) {
	s := briskSite(t)
	aws := awstest.Start(t)
	var key, other struct{ KeyMetadata struct{ Arn string } }
	aws.Call(t, awstest.KMS, "CreateKey", struct{}{}, &key)
	aws.Call(t, awstest.KMS, "CreateKey", struct{}{}, &other)
	wrap := func(action, name string, value any) string {
		var out struct{ CiphertextBlob string }
		aws.Call(t, awstest.KMS, action, map[string]any{"KeyId": key.KeyMetadata.Arn, name: value}, &out)
		return "kms:" + out.CiphertextBlob
	}
	plain := seal.NewMasterKey()
	wrapped := wrap("Encrypt", "Plaintext", []byte(plain+"\n"))
	k := &keyring{site: s, secrets: []string{awstest.SecretAccessKey}, env: []string{"HOOKLANE_KMS_ENDPOINT=" + aws.URL}}

	k.run("--master-key", wrapped).fail("set --kms-region or AWS_REGION")
	k.run("--master-key", wrapped, "--kms-key", key.KeyMetadata.Arn).fail("found no AWS credentials")
	k.env = append(k.env, "AWS_REGION="+awstest.Region, "AWS_ACCESS_KEY_ID="+awstest.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+awstest.SecretAccessKey)
	k.run("--master-key", plain+",kms:"+plain).fail("--master-key: key 2 of 2: KMS in us-east-1 did not unwrap it")
	k.run("--master-key", wrapped, "--kms-key", other.KeyMetadata.Arn).fail("did not unwrap it")
	k.run("--master-key", wrap("GenerateDataKeyWithoutPlaintext", "KeySpec", "AES_128")).fail("has 16 bytes, and is no master key")
	k.run("--master-key", strings.TrimPrefix(wrapped, "kms:")).fail(`start with "kms:"`)
	k.run("--master-key", `kms:"`+plain+`"`).fail("CiphertextBlob in base64")
	k.run("--master-key", "gcp:"+plain).fail(`must start with "kms:"`)

	k.adopt(plain, "KMS"+wrapped[3:], wrap("GenerateDataKeyWithoutPlaintext", "KeySpec", "AES_256"))
}

func TestAWSCredentialsStayOutOfErrors(t *testing.T) {
	const secret = "a-secret-of-the-role"
	// As AWS does, it quotes the request whose signature is wrong.
	kms := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = w.Write([]byte(`{"__type":"InvalidSignatureException","message":"The signature does not match.\n\nIt should have been\n'POST\n/\nx-amz-security-token:` +
			r.Header.Get("X-Amz-Security-Token") + `\n'"}`))
	}))
	defer kms.Close()
	k := &keyring{site: newSite(t), secrets: []string{secret}}
	flags := []string{"--master-key", "kms:AAAA", "--kms-region", awstest.Region, "--kms-endpoint", kms.URL}

	k.env = []string{"AWS_ACCESS_KEY_ID=ASIA1", "AWS_SECRET_ACCESS_KEY=wrong", "AWS_SESSION_TOKEN=" + secret}
	k.run(flags...).fail("The signature does not match.")
	k.env = []string{"AWS_CONFIG_FILE=" + tempFile(t, "[default]\ncredential_process = echo export AWS_SECRET_ACCESS_KEY="+secret+"\n")}
	k.run(flags...).fail("credential_process")
}

// startVault returns the variables of the root of a new Vault.
func startVault(t *testing.T) (address, caFile string, env []string) {
	needs(t, "vault")
	free, err := net.Listen("tcp", "127.0.0.1:0") // it cannot tell the port that it took
	must(t, err)
	must(t, free.Close())
	dir := t.TempDir()
	server := spawn(t, unaffiliated(t, command(t, "vault", "server", "-dev-tls", "-dev-tls-cert-dir", dir, "-dev-listen-address", free.Addr().String())))
	token := server.await(`Root Token: (\S+)\n`)[0]
	address, caFile = "https://"+free.Addr().String(), filepath.Join(dir, "vault-ca.pem")
	return address, caFile, []string{"VAULT_ADDR=" + address, "VAULT_CACERT=" + caFile, "VAULT_TOKEN=" + token}
}

func TestAMasterKeyWrappedByVault(t *testing.T) {
	s := briskSite(t)
	address, caFile, asRoot := startVault(t)
	plain, d := seal.NewMasterKey(), newDesk(t)
	d.write("hooklane-data/master.key", plain+"\n")
	vault := func(text string) string {
		c := spawn(t, unaffiliated(t, d.script(text), asRoot...))
		c.succeed()
		return strings.TrimSpace(c.output())
	}
	steps := codeBlocks(t, "docs/operations/security.md", "With Vault", "sh")
	vault(steps[0])
	fresh, wrapped := vault(steps[1]), vault(steps[2])
	token := vault("vault write -f transit/keys/hooklane/rotate >/dev/null; vault token create -policy=hooklane -field=token")
	k := &keyring{site: s, secrets: []string{token}}

	k.run("--master-key", wrapped).fail("needs --vault-addr or VAULT_ADDR")
	k.run("--master-key", wrapped, "--vault-addr", address).fail("certificate")
	k.env = []string{"VAULT_ADDR=" + address, "VAULT_CACERT=" + caFile}
	k.run("--master-key", wrapped).fail("set --vault-token")
	k.run("--master-key", wrapped, "--vault-token", token, "--vault-key", "other").fail("permission denied")
	k.run("--master-key", "vault:v1:"+plain, "--vault-token", token).fail("the ciphertext must be whole")
	k.env = asRoot
	k.run("--master-key", wrapped, "--vault-mount", "/other/").fail("check --vault-mount")

	k.env = []string{"VAULT_ADDR=" + address, "VAULT_CACERT=" + caFile, "VAULT_TOKEN=stale", "HOOKLANE_VAULT_TOKEN_FILE=" + tempFile(t, token+"\r\n")}
	k.adopt(plain, wrapped, fresh)

	k.serve("--master-key", fresh)
	vault("vault operator seal")
	k.register(k.newReceiver())
	k.run("--master-key", fresh, "--data-dir", t.TempDir()).fail("Vault is sealed")
}

func TestWhatGoesToVault(t *testing.T) {
	c := newCluster(t)
	key := c.giveKeys()
	c.start("--roles", "api,recorder").awaitReady(c.ops)
	vault := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("X-Vault-Namespace") + r.URL.Path {
		case "team/under/v1/a/b/decrypt/k":
			_, _ = w.Write([]byte(`{"data":{"plaintext":"` + base64.StdEncoding.EncodeToString([]byte(key)) + `"}}`))
		case "/elsewhere":
			t.Error("a redirect was followed")
		default:
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}
	}))
	defer vault.Close()
	rebuild := func(env ...string) *child {
		return spawn(t, unaffiliated(t, hooklane(t, "config", "rebuild", "--brokers", c.brokers, "--topic-prefix", c.prefix, "--data-dir", c.dataDir,
			"--master-key", "vault:v1:x", "--vault-addr", vault.URL+"/under/", "--vault-mount", "a/b", "--vault-key", "k"), env...))
	}
	rebuild().fail("must lead to Vault's active node")
	rebuild("VAULT_NAMESPACE=team").succeed()
}

func TestAKeyIsUnwrappedOnlyInPrivate(t *testing.T) {
	for _, address := range []string{"http://vault.example:8200", "vault.example", "https://user:secret@vault.example", "http://[", "://"} {
		if _, err := (&wrapFlags{VaultAddr: address}).vault(); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", address, err)
		}
	}
	plain := seal.NewMasterKey()
	if _, err := (&wrapFlags{KMSEndpoint: "http://kms.example"}).sealer(t.Context(), "", plain); err == nil {
		t.Error("plain HTTP to KMS is taken")
	}
	if _, err := (&wrapFlags{VaultAddr: "meant for another", VaultCAFile: os.DevNull}).sealer(t.Context(), "", plain); err != nil {
		t.Errorf("a plain key needs no Vault: %v", err)
	}
}
