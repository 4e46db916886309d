package keyspace

import "strings"

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Escape returns the glob that matches exactly this text, for Config.Keys.
func Escape(text string) string { return globEscaper.Replace(text) }

// match applies a glob as Redis does: to bytes, with no special separator, and
// with no glob being invalid. No Go library has that dialect.
func match(glob, key string) bool {
	var (
		starred             bool
		afterStar, resumeAt string
	)
	for {
		if rest, ok := strings.CutPrefix(glob, "*"); ok {
			glob, starred, afterStar, resumeAt = rest, true, rest, key
			continue
		}
		if key == "" {
			return glob == ""
		}
		if rest, ok := matchByte(glob, key[0]); ok {
			glob, key = rest, key[1:]
		} else if starred {
			resumeAt = resumeAt[1:]
			glob, key = afterStar, resumeAt
		} else {
			return false
		}
	}
}

// matchByte matches b against the first element of glob, and returns the rest.
func matchByte(glob string, b byte) (rest string, ok bool) {
	switch {
	case glob == "":
		return "", false
	case glob[0] == '?':
		return glob[1:], true
	case glob[0] == '[':
		return matchClass(glob[1:], b)
	case glob[0] == '\\' && len(glob) > 1:
		return glob[2:], glob[1] == b
	}
	return glob[1:], glob[0] == b
}

func matchClass(class string, b byte) (rest string, ok bool) {
	class, negated := strings.CutPrefix(class, "^")
	for class != "" && class[0] != ']' {
		low, high, width := class[0], class[0], 1
		if class[0] == '\\' && len(class) > 1 {
			low, high, width = class[1], class[1], 2
		} else if len(class) > 2 && class[1] == '-' {
			low, high, width = min(class[0], class[2]), max(class[0], class[2]), 3
		}
		ok, class = ok || low <= b && b <= high, class[width:]
	}
	return strings.TrimPrefix(class, "]"), ok != negated
}
