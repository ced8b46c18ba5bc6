package unwrap

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/smithy-go/logging"
)

// KMS says how to reach AWS KMS. Credentials, and whatever is empty here, come
// from where AWS's own tools look.
type KMS struct {
	Key      string // an id, an alias or an ARN; empty: whichever wrapped it
	Region   string
	Endpoint string
}

func (k KMS) decrypt(ctx context.Context, wrapped string) ([]byte, error) {
	blob, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(wrapped, "="))
	if err != nil || len(blob) == 0 {
		return nil, errors.New("kms: must be followed by a CiphertextBlob in base64, with no space, quote or line break")
	}
	named, _ := arn.Parse(k.Key) // anything else names no region
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(cmp.Or(strings.ToLower(k.Region), named.Region)), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("cannot read the AWS configuration: %w", err)
	}
	if cfg.Region == "" {
		return nil, errors.New("a key that KMS wrapped needs a region: set --kms-region or AWS_REGION")
	}
	if _, err := AWSCredentials(ctx, cfg); err != nil {
		return nil, err
	}
	in := &kms.DecryptInput{CiphertextBlob: blob}
	if k.Key != "" {
		in.KeyId = &k.Key
	}
	out, err := kms.NewFromConfig(cfg).Decrypt(ctx, in, func(o *kms.Options) {
		if k.Endpoint != "" {
			o.BaseEndpoint = &k.Endpoint
		}
	})
	if err != nil {
		return nil, fmt.Errorf("KMS in %s did not unwrap it: %s", cfg.Region, firstLine(err))
	}
	return out.Plaintext, nil
}

// AWSCredentials returns the current key, or an error that quotes no secret.
func AWSCredentials(ctx context.Context, cfg aws.Config) (aws.Credentials, error) {
	key, err := cfg.Credentials.Retrieve(ctx)
	if _, quotesOutput := errors.AsType[*processcreds.ProviderError](err); quotesOutput {
		return key, errors.New("the AWS profile's credential_process failed, or did not print credentials as JSON")
	}
	if err != nil {
		return key, fmt.Errorf("found no AWS credentials in the variables, the shared files or a role: %s", firstLine(err))
	}
	return key, nil
}

// firstLine leaves out the request, with its session token, that AWS quotes when a signature is wrong.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
