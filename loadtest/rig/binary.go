package rig

import (
	"context"
	"fmt"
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

// findBinary prefers the one that was named, then the one beside this program.
func (r *Rig) findBinary(ctx context.Context) (string, error) {
	if r.config.Binary != "" {
		return r.config.Binary, nil
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), "hooklane")); err == nil {
			return path, nil
		}
	}
	r.config.Logger.Info("building hooklane")
	return Build(ctx, r.dir)
}
