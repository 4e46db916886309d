package redisbus_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readAll returns the repository's files with an extension, by path.
func readAll(t *testing.T, extension string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != extension {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	}))
	require.NotEmpty(t, files)
	return files
}

func joined(files map[string]string) string {
	var all strings.Builder
	for _, text := range files {
		all.WriteString(text)
	}
	return all.String()
}

func withoutLayout(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEveryGoSnippetInTheDocsIsCompiled(t *testing.T) {
	source := withoutLayout(joined(readAll(t, ".go")))
	for path, text := range readAll(t, ".md") {
		for _, snippet := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(source, withoutLayout(snippet[1])) {
				t.Errorf("%s has a snippet that is in no Go file:\n%s", path, snippet[1])
			}
		}
	}
}

func TestDocsNameOnlyTestsAndFilesThatExist(t *testing.T) {
	source := joined(readAll(t, ".go"))
	for path, text := range readAll(t, ".md") {
		for _, test := range regexp.MustCompile("`((?:Test|Fuzz)[A-Z]\\w+)`").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(source, "func "+test[1]+"(") {
				t.Errorf("%s names %s", path, test[1])
			}
		}
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]+)?\)`).FindAllStringSubmatch(regexp.MustCompile("(?s)```.*?```|`.*?`").ReplaceAllString(text, ""), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(path), link[1]))
			assert.NoError(t, err, "a link in %s", path)
		}
	}
}
