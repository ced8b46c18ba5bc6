package bucket

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"hooklane/internal/durable"
)

type folder string

func openFolder(escaped string) (Bucket, error) {
	path, err := url.PathUnescape(escaped)
	if err != nil || !filepath.IsAbs(path) {
		return nil, errors.New("must have a whole path after file://, as in file:///var/lib/archive; write % as %25")
	}
	return folder(path), nil
}

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) Put(_ context.Context, name string, content []byte) error {
	path := f.path(name)
	if err := durable.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return durable.WriteFile(path, content, 0o640)
}

func (f folder) Get(_ context.Context, name string) ([]byte, error) { return os.ReadFile(f.path(name)) }

func (f folder) List(_ context.Context, name string) (names []string, _ error) {
	entries, err := os.ReadDir(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if !entry.IsDir() && !strings.HasSuffix(entry.Name(), durable.DraftSuffix) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (f folder) Delete(_ context.Context, name string) error { return os.RemoveAll(f.path(name)) }
