package process

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flux-shardgen/shardgen/generator/internal/testing/fixture"
)

// cost is what each of a command's runs took, and the most memory that any did.
type cost struct {
	// cpu is the command's own work. The wall time includes the API server's.
	wall, cpu []time.Duration
	mib       float64
}

func medianMillis(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
}

// measure runs whole processes in turn, so that they all meet the same noise.
// It reports each one's cost under its name.
func measure(b *testing.B, runs int, commands map[string][]string) map[string]cost {
	b.Helper()
	// Linux counts a child's peak memory from its parent's, so a small parent has to start it.
	gnuTime, peakFile := fixture.Tool(b, "time"), filepath.Join(b.TempDir(), "peak")
	costs := map[string]cost{}
	for range runs {
		for _, name := range slices.Sorted(maps.Keys(commands)) {
			var stderr bytes.Buffer
			cmd := command(gnuTime, append([]string{"--format=%M", "--output=" + peakFile}, commands[name]...)...)
			cmd.Stderr = &stderr
			start := time.Now()
			require.NoError(b, cmd.Run(), &stderr)
			wall, cpu := time.Since(start), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()

			kib, err := strconv.ParseFloat(strings.TrimSpace(read(b, peakFile)), 64)
			require.NoError(b, err)
			c := costs[name]
			costs[name] = cost{append(c.wall, wall), append(c.cpu, cpu), max(c.mib, kib/1024)}
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, c := range costs {
		b.ReportMetric(medianMillis(c.wall), name+"-ms")
		b.ReportMetric(medianMillis(c.cpu), name+"-cpu-ms")
		b.ReportMetric(c.mib, name+"-MiB")
	}
	return costs
}

func reportRatio(b *testing.B, costs map[string]cost, slower, faster string) {
	b.ReportMetric(medianMillis(costs[slower].wall)/medianMillis(costs[faster].wall), slower+"/"+faster)
}

// requests returns a function that tells how many requests for a resource the
// API server has had since, by its own count. Dry runs and statuses are left out.
func requests(b *testing.B, resource, verbs string) func() float64 {
	b.Helper()
	series := regexp.MustCompile(fmt.Sprintf(`(?m)^apiserver_request_total{.*dry_run="".*resource=%q.*subresource="",verb="(?:%s)".*} (\S+)$`, resource, verbs))
	total := func() (sum float64) {
		matches := series.FindAllStringSubmatch(must(b, box.Kubectl, "get", "--raw=/metrics"), -1)
		require.NotEmpty(b, matches)
		for _, match := range matches {
			n, err := strconv.ParseFloat(match[1], 64)
			require.NoError(b, err)
			sum += n
		}
		return sum
	}
	before := total()
	return func() float64 { return total() - before }
}
