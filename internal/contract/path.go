package contract

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	maxPathBytes = 256
	maxPathNames = 16

	rootData     = "data"
	rootMetadata = "metadata"
	rootPrevious = "previous_attributes"
)

var errLongPath = fmt.Errorf("must be at most %d bytes", maxPathBytes)

// path is the names that lead to a value, from a root on. It passes through an array to each of its items.
type path []string

var (
	pathName  = regexp.MustCompile(`^((?:\\\S|[^.\\\[\]])+)(?:\[\*?\])*(?:\.|$)`)
	escaped   = regexp.MustCompile(`\\(.)`)
	escapable = regexp.MustCompile(`[.\\\[\]]|^[*$]$`)
)

// parsePath reads data.items.sku, and what is written for it elsewhere: items.sku, $.data.items[*].sku, event.data.items.*.sku.
func parsePath(text string) (p path, err error) {
	if len(text) > maxPathBytes {
		return nil, errLongPath
	}
	for rest := strings.TrimPrefix(strings.TrimSpace(text), "$."); rest != "" || p == nil; {
		found := pathName.FindStringSubmatch(rest)
		if found == nil || strings.TrimSpace(found[1]) == "" || p == nil && rest[0] == '/' { // the last is a JSON Pointer
			return nil, errors.New("must be names between dots, such as data.customer.id; " +
				"it applies to every item of an array, and takes no index")
		}
		if name := strings.TrimSpace(found[1]); name != "*" {
			p = append(p, escaped.ReplaceAllString(name, "$1"))
		}
		rest = rest[len(found[0]):]
	}
	isRoot := func(name string) bool {
		return strings.EqualFold(name, rootData) || strings.EqualFold(name, rootMetadata)
	}
	if len(p) > 1 && p[0] == "event" && (isRoot(p[1]) || p[1] == rootPrevious) {
		p = p[1:]
	}
	if p[0] == rootPrevious {
		return nil, errors.New("must be a path in data: those hold for previous_attributes too")
	}
	if !isRoot(p[0]) {
		p = slices.Insert(p, 0, rootData)
	}
	p[0] = strings.ToLower(p[0])
	if len(p) > maxPathNames {
		return nil, fmt.Errorf("must have at most %d names", maxPathNames)
	}
	if len(p.String()) > maxPathBytes { // as it is saved, and read again
		return nil, errLongPath
	}
	return p, nil
}

func (p path) String() string {
	names := make([]string, len(p))
	for i, name := range p {
		names[i] = escapable.ReplaceAllString(name, `\$0`)
	}
	return strings.Join(names, ".")
}

func (p path) parent() path { return p[:len(p)-1] }
func (p path) last() string { return p[len(p)-1] }
