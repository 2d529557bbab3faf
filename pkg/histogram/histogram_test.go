package histogram

import (
	"flag"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var values = rapid.SliceOfN(rapid.Int64Range(0, MaxValue), 1, 200)

func of(values []int64) *Histogram {
	h := &Histogram{}
	for _, v := range values {
		h.Add(v, 1)
	}
	return h
}

func check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, property)
}

func TestAQuantileIsWithinTwoPercent(t *testing.T) {
	check(t, func(t *rapid.T) {
		sorted, q := slices.Sorted(slices.Values(values.Draw(t, "values"))), rapid.Float64Range(0, 1).Draw(t, "q")
		exact := float64(sorted[max(int(math.Ceil(q*float64(len(sorted)))), 1)-1])
		assert.InDelta(t, exact, of(sorted).Quantile(q), 0.02*exact)
	})
}

func TestMergingLosesNothingInEitherOrder(t *testing.T) {
	check(t, func(t *rapid.T) {
		a, b := values.Draw(t, "a"), values.Draw(t, "b")
		ab, ba := of(a), of(b)
		ab.Merge(of(b))
		ba.Merge(of(a))
		assert.Equal(t, of(slices.Concat(a, b)), ab)
		assert.Equal(t, ab, ba)
		assert.Equal(t, uint64(len(a)+len(b)), ab.Count())
	})
}

func TestEncodingRoundTrips(t *testing.T) {
	check(t, func(t *rapid.T) {
		h, decoded := of(values.Draw(t, "values")), of([]int64{7})
		require.NoError(t, decoded.Decode(h.Encode(nil)))
		assert.Equal(t, h, decoded)
	})
}

// Stored histories depend on these numbers.
func TestBucketsStayWhereTheyAre(t *testing.T) {
	for value, want := range map[int64]Bucket{-5: 0, 0: 0, 1: 1, 2: 19, 1000: 178, 1 << 30: 532, MaxValue: 885, math.MaxInt64: 885} {
		assert.Equal(t, want, BucketOf(value), value)
	}
	assert.Equal(t, []byte{0, 1, 177, 1, 2}, of([]int64{1000, 0, 1000}).Encode(nil))
	assert.Zero(t, new(Histogram).Quantile(0.5))
	assert.InDelta(t, BucketOf(MaxValue).Upper(), Bucket(math.MaxUint16).Upper(), 0, "a bucket past the last one")
}

func TestACountSaturates(t *testing.T) {
	var h Histogram
	h.Add(1, math.MaxUint64)
	h.Add(1, math.MaxUint64)
	assert.Equal(t, map[Bucket]uint64{1: maxCount}, maps.Collect(h.All()))
}

func FuzzDecode(f *testing.F) {
	for _, seed := range [][]byte{nil, {0, 1}, {0}, {0, 0}, {0xff}, {0xf5, 6, 1, 0, 1}, {0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 1}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var h, again Histogram
		if h.Decode(data) != nil {
			assert.Zero(t, h.Count())
			return
		}
		assert.LessOrEqual(t, h.Quantile(1), 1.04*MaxValue)
		require.NoError(t, again.Decode(h.Encode(nil)))
		assert.Equal(t, h, again)
	})
}
