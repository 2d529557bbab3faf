package report

import (
	"flag"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"
)

func TestAReportRoundTrips(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	usage := rapid.Custom(func(t *rapid.T) *Usage {
		return &Usage{
			Container:    &Container{Name: rapid.String().Draw(t, "name"), MemoryLimitBytes: rapid.Int64().Draw(t, "limit")},
			CpuMicros:    rapid.Uint64().Draw(t, "cpu"),
			CpuHistogram: rapid.SliceOf(rapid.Byte()).Draw(t, "histogram"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		sent := &Report{Run: rapid.Uint64().Draw(t, "run")}
		for _, containers := range rapid.SliceOf(rapid.SliceOf(usage)).Draw(t, "pods") {
			sent.Pods = append(sent.Pods, &PodUsage{Containers: containers})
		}
		data, err := Encode(sent)
		require.NoError(t, err)
		got := &Report{}
		require.NoError(t, Decode(data, got))
		assert.True(t, proto.Equal(sent, got))
	})
}

func TestSizeIsBoundedPackedAndUnpacked(t *testing.T) {
	noise := make([]byte, MaxSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	_, err := Encode(&Usage{CpuHistogram: noise})
	require.ErrorIs(t, err, ErrTooLarge)

	bomb := encoder().EncodeAll(make([]byte, 2*maxDecodedSize), []byte{formatVersion})
	require.Less(t, len(bomb), MaxSize)
	require.ErrorIs(t, Decode(bomb, &Report{}), ErrTooLarge)
}

func TestANodesNameIsOneToken(t *testing.T) {
	const node = "ip-10-0-0-1.ec2.internal"
	assert.Equal(t, "snug.usage.ip-10-0-0-1_ec2_internal", UsageSubject(node))
	assert.Equal(t, node, NodeOf(UrgentSubject(node)))
	assert.Equal(t, 2, strings.Count(InboxPrefixOf(node), "."))
}

func FuzzDecode(f *testing.F) {
	good, err := Encode(&Report{Run: 1, Pods: []*PodUsage{{Pod: &Pod{Name: "web"}}}})
	require.NoError(f, err)
	for _, seed := range [][]byte{good, good[:len(good)-1], {}, {1}, {2, 0}, {1, 0x28, 0xb5, 0x2f, 0xfd, 0xff}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, second := &Report{}, &Report{}
		if Decode(data, first) != nil {
			return
		}
		again, err := Encode(first)
		require.NoError(t, err)
		require.NoError(t, Decode(again, second))
		assert.True(t, proto.Equal(first, second))
	})
}
