// Package s3test gives a test an S3 server of its own: SeaweedFS, on loopback.
package s3test

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"hooklane/internal/testutil/need"
)

// The server's one user has these keys.
const (
	Key    = "hooklane"
	Secret = "the-secret-of-a-test"
)

const bucket, startTimeout = "archive", 2 * time.Minute

// URL starts a server with an empty bucket, and returns the s3:// URL of a prefix in it, with the keys.
// Without SeaweedFS it skips the test, or fails it if CI is true.
func URL(t testing.TB, prefix string) string {
	t.Helper()
	if _, err := exec.LookPath("weed"); err != nil {
		need.Missing(t, `this test needs SeaweedFS; run: eval "$(deploy/dev/tools)"`)
	}
	endpoint, log := start(t)
	client := s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(Key, Secret, ""),
	})
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	for ; ; time.Sleep(200 * time.Millisecond) {
		_, _ = client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(bucket)}) // the write shows whether it worked
		_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: new(bucket), Key: new("ready"), Body: strings.NewReader("yes")})
		if err == nil {
			break
		}
		if ctx.Err() != nil {
			text, _ := os.ReadFile(log)
			t.Fatalf("SeaweedFS did not start: %v\n%s", err, text)
		}
	}
	u := url.URL{Scheme: "s3", User: url.UserPassword(Key, Secret), Host: bucket, Path: "/" + prefix, RawQuery: "endpoint=" + endpoint}
	return u.String()
}

func start(t testing.TB) (endpoint, logPath string) {
	dir := t.TempDir()
	users := filepath.Join(dir, "users.json")
	const user = `{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin"]}]}`
	must(t, os.WriteFile(users, fmt.Appendf(nil, user, Key, Secret), 0o600))
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=64", "-volume.max=20", "-s3", "-s3.config=" + users, "-s3.port.iceberg=0",
		"-filer.localSocket=" + filepath.Join(dir, "f"), "-s3.localSocket=" + filepath.Join(dir, "s"),
	}
	var listeners []net.Listener
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{".port.grpc", ".port"} {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			listeners, endpoint = append(listeners, l), "http://"+l.Addr().String()
			args = append(args, fmt.Sprintf("-%s%s=%d", part, flag, l.Addr().(*net.TCPAddr).Port))
		}
	}
	for _, l := range listeners {
		must(t, l.Close())
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	server := exec.Command("weed", args...)
	server.Dir, server.Stdout, server.Stderr = dir, log, log
	server.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, "AWS_EC2_METADATA_DISABLED=true"}
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill() // it may have ended already
		_ = server.Wait()
	})
	return endpoint, log.Name()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
