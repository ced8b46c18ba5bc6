package rig

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
)

// Build compiles hooklane into dir and returns its path. The working directory
// must be inside the module.
func Build(ctx context.Context, dir string) (string, error) {
	path := filepath.Join(dir, "hooklane")
	cmd := exec.CommandContext(ctx, "go", "build", "-o", path, "hooklane/cmd/hooklane")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build hooklane (or name a binary with --hooklane): %w\n%s", err, out)
	}
	return path, nil
}

// FindBinary prefers the one that was named, then the one beside this program, and else builds one in dir.
func FindBinary(ctx context.Context, named, dir string, log *slog.Logger) (string, error) {
	if named != "" {
		return named, nil
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), "hooklane")); err == nil {
			return path, nil
		}
	}
	log.Info("building hooklane")
	return Build(ctx, dir)
}
