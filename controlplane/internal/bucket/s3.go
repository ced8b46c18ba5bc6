package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
)

const (
	s3Timeout = 5 * time.Minute
	// defaultRegion is what servers that have no regions expect.
	defaultRegion = "us-east-1"
)

// s3Bucket is s3://[KEY:SECRET@]BUCKET[/PREFIX][?endpoint=URL&region=NAME].
type s3Bucket struct {
	name, prefix string
	client       func() (*s3.Client, error)
}

func openS3(rest string) (Bucket, error) {
	u, err := url.Parse("s3://" + rest)
	if err != nil || u.Host == "" || u.Port() != "" || strings.Contains(u.Path, "@") {
		return nil, errors.New("must be a URL such as s3://BUCKET/PREFIX?endpoint=https://HOST:PORT&region=NAME; " +
			"in a secret key, write / as %2F")
	}
	var endpoint, region string
	for name, values := range u.Query() {
		switch value := strings.TrimSpace(values[0]); strings.ToLower(name) {
		case "endpoint":
			endpoint = value
		case "region":
			region = value
		default:
			return nil, errors.New("has an option other than endpoint and region")
		}
	}
	if endpoint != "" && !strings.HasPrefix(endpoint, "http://") && !strings.HasPrefix(endpoint, "https://") {
		return nil, errors.New("must have an endpoint that starts with https:// or http://")
	}
	client := sync.OnceValues(func() (*s3.Client, error) { return newS3Client(u.User, endpoint, region) })
	return &s3Bucket{name: u.Host, prefix: strings.Trim(u.Path, "/"), client: client}, nil
}

// newS3Client takes what the URL lacks from where AWS's own tools do.
func newS3Client(user *url.Userinfo, endpoint, region string) (*s3.Client, error) {
	options := []func(*config.LoadOptions) error{config.WithRegion(region), config.WithLogger(logging.Nop{})}
	if secret, given := user.Password(); given {
		options = append(options,
			config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(user.Username(), secret, "")))
	}
	cfg, err := config.LoadDefaultConfig(context.Background(), options...)
	if err != nil {
		return nil, fmt.Errorf("cannot read the AWS configuration: %w", err)
	}
	return s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, defaultRegion)
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		// Other makers' servers seldom have a name for each bucket, or AWS's newer checksums. Put sends an MD5.
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	}), nil
}

func (b *s3Bucket) key(name string) *string { return new(path.Join(b.prefix, name)) }

func (b *s3Bucket) call(ctx context.Context, do func(context.Context, *s3.Client) error) error {
	client, err := b.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s3Timeout)
	defer cancel()
	return do(ctx, client)
}

func (b *s3Bucket) Put(ctx context.Context, name string, content []byte) error {
	sum := md5.Sum(content)
	return b.call(ctx, func(ctx context.Context, client *s3.Client) error {
		_, err := client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &b.name, Key: b.key(name), Body: bytes.NewReader(content),
			ContentMD5: new(base64.StdEncoding.EncodeToString(sum[:])),
		})
		return err
	})
}

func (b *s3Bucket) Get(ctx context.Context, name string) (content []byte, err error) {
	err = b.call(ctx, func(ctx context.Context, client *s3.Client) error {
		object, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: b.key(name)})
		if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
			return fmt.Errorf("%s: %w", name, fs.ErrNotExist)
		}
		if err != nil {
			return err
		}
		defer object.Body.Close()
		content, err = io.ReadAll(object.Body)
		return err
	})
	return content, err
}

func (b *s3Bucket) List(ctx context.Context, folder string) (names []string, err error) {
	in := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(*b.key(folder) + "/"), Delimiter: new("/")}
	err = b.call(ctx, func(ctx context.Context, client *s3.Client) error {
		for pages := s3.NewListObjectsV2Paginator(client, in); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return err
			}
			for _, object := range page.Contents {
				names = append(names, strings.TrimPrefix(aws.ToString(object.Key), *in.Prefix))
			}
		}
		return nil
	})
	return names, err
}

func (b *s3Bucket) Delete(ctx context.Context, name string) error {
	return b.call(ctx, func(ctx context.Context, client *s3.Client) error {
		_, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: b.key(name)})
		return err
	})
}
