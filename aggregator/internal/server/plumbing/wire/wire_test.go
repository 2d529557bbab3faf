package wire

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
)

func FuzzMergeReadsWhatUnmarshalDoes(f *testing.F) {
	const dataField = 4
	item, err := proto.Marshal(&stored.Item{Place: 7, Key: []byte("key"), Data: []byte("data"), Position: &stored.Position{Log: 1}, Digest: 9})
	require.NoError(f, err)
	later, err := proto.Marshal(&stored.Item{Data: []byte("later"), Position: &stored.Position{Sequence: 2}})
	require.NoError(f, err)
	for end := range len(item) + 1 {
		f.Add(slices.Concat(item[:end], later))
	}
	f.Add([]byte{dataField << 3, 1}) // a number where the bytes belong
	f.Fuzz(func(t *testing.T, data []byte) {
		var want, got stored.Item
		wantErr := proto.Unmarshal(data, &want)
		err := Merge(data, &got, dataField, func(value []byte) error {
			got.Data = value
			return nil
		})
		require.Equal(t, wantErr == nil, err == nil, "%v, %v", wantErr, err)
		require.True(t, err != nil || proto.Equal(&want, &got), "%v, %v", &want, &got)
	})
}
