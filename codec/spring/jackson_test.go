package spring_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/codec/spring"
)

func TestFixturesAreWhatJacksonWrites(t *testing.T) {
	t.Parallel()
	want, got := fixtures(t), runPeer(t, "write", "")
	require.Len(t, got, len(want))
	for name := range want {
		requireSameJSON(t, want[name], got[name])
	}
}

func TestJacksonReadsWhatWeWrite(t *testing.T) {
	t.Parallel()
	var input strings.Builder
	for name, sample := range samples {
		fmt.Fprintf(&input, "%s\t%s\n", name, encode(t, spring.Codec, sample))
	}
	want, got := fixtures(t), runPeer(t, "echo", input.String())
	for name := range samples {
		requireSameJSON(t, want[name], got[name])
	}
}

// runPeer runs testdata/Peer.java and returns the payloads that it prints.
func runPeer(t *testing.T, mode, input string) map[string]string {
	t.Helper()
	classpath, err := findJackson()
	if err != nil && os.Getenv("REDISBUS_REQUIRE_INTEROP") != "1" {
		t.Skipf("needs a JDK, and libjackson2-databind-java or JACKSON_CLASSPATH: %v", err)
	}
	require.NoError(t, err)

	var stderr strings.Builder
	java := exec.CommandContext(t.Context(), "java", "-Dfile.encoding=UTF-8", "-XX:TieredStopAtLevel=1",
		"-cp", classpath, "testdata/Peer.java", mode)
	java.Stdin, java.Stderr = strings.NewReader(input), &stderr
	out, err := java.Output()
	require.NoError(t, err, stderr.String())
	return parseLines(string(out))
}

// findJackson returns Jackson's classpath, if there is also a JDK to use it.
func findJackson() (string, error) {
	if err := exec.Command("javac", "-version").Run(); err != nil {
		return "", err
	}
	if classpath := os.Getenv("JACKSON_CLASSPATH"); classpath != "" {
		return classpath, nil
	}
	var jars []string
	for _, part := range []string{"core", "databind", "annotations"} {
		jar := "/usr/share/java/jackson-" + part + ".jar" // where Debian puts it
		if _, err := os.Stat(jar); err != nil {
			return "", err
		}
		jars = append(jars, jar)
	}
	return strings.Join(jars, string(filepath.ListSeparator)), nil
}
