//go:build linux

package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/cluster"
	"github.com/snug-dev/snug/test/tools"
)

// outcome is what a right-sizer reserved, as a multiple of usage, and the risk that came of it.
type outcome struct{ Reserved, Risk float64 }

// peers are VPA, Crane and KRR with their defaults. docs/backtest.md says how they were scored.
var peers = map[string]map[string][]outcome{
	"bitbrains": {
		"cpu":    {{1.8412, 0.03086}, {4.3758, 0.00185}, {1.7744, 0.07892}},
		"memory": {{5.9813, 0.11357}, {5.9379, 0.11709}, {7.1091, 0.04342}},
	},
	"google": {
		"cpu":    {{1.4053, 0.01374}, {1.6493, 0.00157}, {1.25, 0.06659}},
		"memory": {{1.4136, 0.04346}, {1.3258, 0.08743}, {1.4346, 0.02936}},
	},
}

// risks are the settings of cpu-risk and mem-risk that trace snug's curve, safest first.
var risks = [][2]float64{{0.0003, 0.003}, {0.001, 0.01}, {0.003, 0.02}, {0.01, 0.05}, {0.03, 0.1}, {0.1, 0.2}, {0.2, 0.35}}

// BenchmarkHeadlineTraces finds what snug reserves at each peer's own risk, as a multiple of what the peer reserves.
func BenchmarkHeadlineTraces(b *testing.B) {
	root := os.Getenv("SNUG_TRACES")
	if root == "" {
		b.Skip("set SNUG_TRACES to a folder that holds bitbrains/ and google/: see docs/backtest.md")
	}
	var logs, count, worst float64
	for set, byResource := range peers {
		requireSeries(b, root, set)
		curves := curvesOf(b, filepath.Join(root, set))
		for resource, outcomes := range byResource {
			for _, peer := range outcomes {
				ratio := reservedAt(curves[resource], peer.Risk) / peer.Reserved
				b.Logf("%s, %s, at a risk of %.2f%%: %.3f", set, resource, 100*peer.Risk, ratio)
				logs, count, worst = logs+math.Log(ratio), count+1, max(worst, ratio)
			}
		}
	}
	b.ReportMetric(math.Exp(logs/count), "reserved_vs_peers")
	b.ReportMetric(worst, "reserved_vs_peers_worst")
}

// requireSeries checks that a set has the series on which the peers were scored.
func requireSeries(b *testing.B, root, set string) {
	names, err := os.ReadFile(filepath.Join("testdata", set+".txt"))
	require.NoError(b, err)
	files, err := os.ReadDir(filepath.Join(root, set))
	require.NoError(b, err)
	var found []string
	for _, file := range files {
		name, _, _ := strings.Cut(file.Name(), ".")
		found = append(found, name)
	}
	require.ElementsMatch(b, strings.Fields(string(names)), found, "the series of %s", set)
}

func curvesOf(b *testing.B, folder string) map[string][]outcome {
	curves := map[string][]outcome{}
	for _, risk := range risks {
		text, err := tools.Output(cluster.Command(b, "snug", "backtest", folder, "-o=json", "--set=cpu-min=10m", "--set=mem-min=32Mi",
			fmt.Sprint("--set=cpu-risk=", risk[0]), fmt.Sprint("--set=mem-risk=", risk[1])))
		require.NoError(b, err)
		var result struct{ CPU, Memory outcome }
		require.NoError(b, json.Unmarshal([]byte(text), &result))
		require.Positive(b, result.CPU.Reserved)
		curves["cpu"], curves["memory"] = append(curves["cpu"], result.CPU), append(curves["memory"], result.Memory)
	}
	return curves
}

// reservedAt follows a straight line, on logarithmic scales, between the two settings around a risk.
func reservedAt(curve []outcome, risk float64) float64 {
	for i := len(curve) - 1; i >= 0; i-- {
		if safe := curve[i]; safe.Risk <= risk && i+1 < len(curve) {
			slope := math.Log(curve[i+1].Reserved/safe.Reserved) / math.Log(curve[i+1].Risk/safe.Risk)
			return safe.Reserved * math.Pow(risk/safe.Risk, slope)
		} else if safe.Risk <= risk {
			return safe.Reserved
		}
	}
	return math.Inf(1)
}
