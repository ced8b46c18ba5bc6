package portal

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Brand is the platform's look.
type Brand struct {
	Name     string
	Color    string // from ParseColor
	Logo     []byte // optional
	LogoType string // its media type
}

var colorPattern = regexp.MustCompile(`^[0-9a-f]{3}([0-9a-f]{3})?$`)

// ParseColor returns a colour as #rrggbb.
func ParseColor(text string) (string, error) {
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "#")
	if !colorPattern.MatchString(digits) {
		return "", errors.New(`must be hexadecimal, such as 4f46e5; in YAML or a shell, a leading # needs quotes`)
	}
	if len(digits) == 3 {
		return fmt.Sprintf("#%c%[1]c%c%[2]c%c%[3]c", digits[0], digits[1], digits[2]), nil
	}
	return "#" + digits, nil
}

// textColor returns black or white, whichever WCAG finds easier to read on the colour.
func (b Brand) textColor() string {
	var luminance float64
	for i, weight := range []float64{0.2126, 0.7152, 0.0722} {
		channel, _ := strconv.ParseUint(b.Color[1+2*i:3+2*i], 16, 8)
		luminance += weight * math.Pow((float64(channel)/255+0.055)/1.055, 2.4)
	}
	if luminance > 0.179 {
		return "#000"
	}
	return "#fff"
}

func (b Brand) styles() []byte {
	return fmt.Appendf(nil, "\n:root { --brand: %s; --on-brand: %s; }\n", b.Color, b.textColor())
}

// defaultLogo is for a platform that gives no logo.
func (b Brand) defaultLogo() []byte {
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32" width="32" height="32"><rect width="32" height="32" rx="8" fill="%s"/>`+
		`<path d="M8 10h10M8 16h16m-4-4 4 4-4 4M8 22h7" fill="none" stroke="%s" stroke-width="2.4" stroke-linecap="round" stroke-linejoin="round"/></svg>`, b.Color, b.textColor())
}
