package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// docPages returns the paths of the pages under docs/, from the root of the project.
func docPages(t *testing.T) (pages []string) {
	must(t, fs.WalkDir(os.DirFS(root), "docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			pages = append(pages, path)
		}
		return err
	}))
	return pages
}

// anchorOf returns the anchor that GitHub gives a heading.
func anchorOf(heading string) string {
	kept := regexp.MustCompile(`[^\pL\pN_ -]`).ReplaceAllString(strings.ToLower(heading), "")
	return strings.ReplaceAll(kept, " ", "-")
}

// prose returns a page without its blocks of code.
func prose(t *testing.T, path string) string {
	return regexp.MustCompile("(?s)```.*?```").ReplaceAllString(readText(t, path), "")
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	links, headings := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`)
	for _, page := range append(docPages(t), "README.md", "CHANGELOG.md") {
		from := filepath.Join(root, page)
		for _, link := range links.FindAllStringSubmatch(prose(t, from), -1) {
			target, anchor := from, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(from), link[1])
			}
			hasAnchor := func(heading []string) bool { return anchorOf(heading[1]) == anchor }
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, link[1])
			} else if anchor != "" && !slices.ContainsFunc(headings.FindAllStringSubmatch(prose(t, target), -1), hasAnchor) {
				t.Errorf("%s links to %s#%s, which is no heading", page, link[1], anchor)
			}
		}
	}
}

// A guide that says where to make a change is no use once the file has moved.
func TestEverySourceFileThatTheDocsNameExists(t *testing.T) {
	paths := regexp.MustCompile("`((?:cmd|controlplane|dataplane|deploy|internal|lanes|loadtest|resolver|wal)/[\\w./-]*)`")
	for _, page := range append(docPages(t), "README.md") {
		for _, path := range paths.FindAllStringSubmatch(prose(t, filepath.Join(root, page)), -1) {
			if _, err := os.Stat(filepath.Join(root, path[1])); err != nil {
				t.Errorf("%s names %s, which does not exist", page, path[1])
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	index := readText(t, root+"/docs/README.md")
	for _, page := range docPages(t) {
		if link := "(" + strings.TrimPrefix(page, "docs/") + ")"; page != "docs/README.md" && !strings.Contains(index, link) {
			t.Errorf("no link to %s", link)
		}
	}
}
