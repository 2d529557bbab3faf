package histories

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
)

func TestRecordsAreTheMessageOfTheSchema(t *testing.T) {
	all := []records{{container: []byte("app"), branch: 3, days: []byte("days"), last: 1 << 41, hour: []byte("hour"), jvm: []byte("jvm")}, {}}
	message, err := proto.Marshal(&stored.Records{Series: []*stored.SeriesRecords{
		{Container: "app", Branch: 3, Days: []byte("days"), Last: 1 << 41, Hour: []byte("hour"), Jvm: []byte("jvm")}, {},
	}})
	require.NoError(t, err)
	assert.Equal(t, message, all[1].appendTo(all[0].appendTo(nil)))
	read, err := readRecords(nil, message)
	require.NoError(t, err)
	assert.Equal(t, all, read)

	for size := range len(message) {
		_, err := readRecords(nil, message[:size])
		assert.Equal(t, proto.Unmarshal(message[:size], &stored.Records{}) == nil, err == nil, "cut to %d bytes", size)
	}
}
