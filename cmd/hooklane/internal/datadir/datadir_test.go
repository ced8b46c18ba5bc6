package datadir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func open(t *testing.T, path string) *Dir {
	t.Helper()
	dir, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dir.Close() })
	return dir
}

func TestLockLastsUntilClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b") + "/"
	first := open(t, path)
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "in use by another") {
		t.Fatalf("a second Open gives %v", err)
	}
	first.Close()
	open(t, path)
}

func TestKeyIsPrivateAndReplacesADraft(t *testing.T) {
	dir := open(t, filepath.Join(t.TempDir(), "data"))
	if err := os.WriteFile(dir.Path("k.new"), []byte("left by a crash"), 0o600); err != nil {
		t.Fatal(err)
	}
	if dir.Has("k") {
		t.Fatal("a draft counts as the key")
	}
	if err := dir.WriteLine("k", "key"); err != nil {
		t.Fatal(err)
	}
	if key, err := dir.ReadLine("k"); key != "key" || err != nil {
		t.Errorf("read %q, %v", key, err)
	}
	for _, name := range []string{"", "k"} {
		if info, err := os.Stat(dir.Path(name)); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v, %v", dir.Path(name), info, err)
		}
	}
}

func TestKeyFromAnEditor(t *testing.T) {
	dir := open(t, t.TempDir())
	for text, want := range map[string]string{"\ufeffkey\r\n": "key", "\r\n": ""} {
		if err := os.WriteFile(dir.Path("k"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if key, err := dir.ReadLine("k"); key != want || (err != nil) != (want == "") {
			t.Errorf("%q reads as %q, %v", text, key, err)
		}
	}
}
