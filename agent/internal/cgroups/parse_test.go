package cgroups

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	statV1 = "cache 900\nswap 6\nrss 10\ninactive_anon 1\nactive_anon 2\ninactive_file 3\nunevictable 4\n" +
		"hierarchical_memory_limit 9223372036854771712\n" +
		"total_cache 9000\ntotal_workingset_refault_anon 30\ntotal_workingset_refault_file 40\ntotal_swap 600\n" +
		"total_inactive_anon 100\ntotal_active_anon 20\ntotal_inactive_file 5000\ntotal_active_file 4000\ntotal_unevictable 3\n"
	statV2 = "anon 100\nfile 9020\nkernel 999\nkernel_stack 1000\npagetables 2000\nsec_pagetables 7\npercpu 4000\nsock 8000\nshmem 20\n" +
		"zswap 1\nswapcached 50\nworkingset_refault 70\nworkingset_restore_file 9\n" +
		"inactive_anon 100\nactive_anon 20\ninactive_file 5000\nactive_file 4000\nunevictable 3\nslab_reclaimable 70000\nslab_unreclaimable 16000\nslab 86000\n"
)

func TestMemoryStatLeavesOutWhatCanBeReclaimed(t *testing.T) {
	stat, err := parseMemoryStat([]byte(statV1), false)
	require.NoError(t, err)
	assert.Equal(t, memoryStat{inactiveFile: 5000, unreclaimable: 123, cache: 9000, swapped: 600, refaults: 70}, stat)

	stat, err = parseMemoryStat([]byte(statV2), true)
	require.NoError(t, err)
	assert.Equal(t, memoryStat{inactiveFile: 5000, unreclaimable: 31123, cache: 79000, swapCached: 50, refaults: 70}, stat)
}

func TestMalformedFilesAreErrorsNotZeros(t *testing.T) {
	for _, text := range []string{"", "\n", "12", "-1\n", "max\n", "1 2\n", "99999999999999999999\n"} {
		_, err := parseNumber([]byte(text))
		assert.Error(t, err, "%q", text)
	}
	for _, text := range []string{"", "anon 5\n", "inactive_file\n", "inactive_file 12", "inactive_file 1\nactive_anon x\n"} {
		for _, unified := range []bool{false, true} {
			_, err := parseMemoryStat([]byte(text), unified)
			assert.Error(t, err, "%q", text)
		}
	}
}

func TestFieldIsFoundByItsWholeName(t *testing.T) {
	kills, err := parseField([]byte("oom_kill_disable 1\nunder_oom 0\noom_kill 7\noom_group_kill 2\n"), "oom_kill ")
	require.NoError(t, err)
	assert.EqualValues(t, 7, kills)
	_, err = parseField([]byte("not_oom_kill 7\n"), "oom_kill ")
	assert.Error(t, err)
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{statV1, statV2, "0\n", "9223372036854771712\n", "usage_usec 12\nuser_usec 5\n",
		strings.Repeat("sock 9000000000000000000\n", 3) + "inactive_file 1\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if number, err := parseNumber(text); err == nil {
			line, _, _ := strings.Cut(string(text), "\n")
			want, err := strconv.ParseInt(line, 10, 64)
			require.NoError(t, err)
			require.Equal(t, want, number)
		}
		if number, err := parseField(text, "usage_usec "); err == nil {
			require.Regexp(t, `(^|\n)usage_usec 0*`+strconv.FormatInt(number, 10)+`\n`, string(text))
		}
		for _, unified := range []bool{false, true} {
			if stat, err := parseMemoryStat(text, unified); err == nil {
				require.GreaterOrEqual(t, min(stat.inactiveFile, stat.unreclaimable), int64(0))
			}
		}
	})
}
