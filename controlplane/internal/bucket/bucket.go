// Package bucket keeps whole files in a folder, or in S3-compatible storage.
package bucket

import (
	"context"
	"errors"
	"strings"
)

// Bucket is safe for concurrent use. A file's name has slashes between its folders.
type Bucket interface {
	// Put creates a file or replaces it, durably. No reader sees a part of it.
	Put(ctx context.Context, name string, content []byte) error
	// Get returns an error that wraps fs.ErrNotExist if there is no such file.
	Get(ctx context.Context, name string) ([]byte, error)
	// List returns the names, without the folder's, of the files in a folder. A missing folder has none.
	List(ctx context.Context, folder string) ([]string, error)
	Delete(ctx context.Context, name string) error
}

// IsURL reports whether a text has a scheme that Open takes.
func IsURL(text string) bool {
	scheme, _ := split(text)
	return scheme == "s3" || scheme == "file"
}

func split(text string) (scheme, rest string) {
	scheme, rest, _ = strings.Cut(strings.TrimSpace(text), "://")
	return strings.ToLower(scheme), rest
}

// Open takes s3://… or file://…, and reaches neither yet. Its error continues a sentence about the URL, and quotes no part of it.
func Open(url string) (Bucket, error) {
	switch scheme, rest := split(url); scheme {
	case "file":
		return openFolder(rest)
	case "s3":
		return openS3(rest)
	default:
		return nil, errors.New("must be a URL that starts with s3:// or file://")
	}
}
