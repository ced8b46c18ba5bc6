package portal

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"net/http"
	"slices"
)

const assetPrefix = Prefix + "/static/"

var (
	//go:embed static/portal.css
	styles []byte
	//go:embed static/portal.js
	script []byte
)

type asset struct {
	mediaType string
	body      []byte
	version   string
}

// assets holds the files that pages load, by name.
type assets map[string]asset

func newAssets(b Brand) assets {
	if b.Logo == nil {
		b.Logo, b.LogoType = b.defaultLogo(), "image/svg+xml"
	}
	file := func(mediaType string, body []byte) asset {
		return asset{mediaType, body, fmt.Sprintf("%.6x", sha256.Sum256(body))}
	}
	return assets{
		"portal.css": file("text/css; charset=utf-8", slices.Concat(styles, b.styles())),
		"portal.js":  file("text/javascript; charset=utf-8", script),
		"logo":       file(b.LogoType, b.Logo),
	}
}

func (a assets) link(name string) string { return assetPrefix + name + "?v=" + a[name].version }

func (a assets) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	file, ok := a[r.PathValue("name")]
	if !ok {
		http.NotFound(w, r)
		return
	}
	if r.URL.Query().Get("v") == file.version { // during an upgrade, the page may be another replica's
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	// A logo in SVG may have styles of its own, but runs nothing.
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox")
	w.Header().Set("Content-Type", file.mediaType)
	_, _ = w.Write(file.body) // fails only if the visitor has gone
}
