package histories

import (
	"encoding/json"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
)

// decodeFormat1 reads pieces that each start with their length: the published advice as JSON, then each container's name
// and series.
func decodeFormat1(data []byte) (Record, error) {
	var pieces [][]byte
	for len(data) > 0 {
		piece, n := protowire.ConsumeBytes(data)
		if n < 0 {
			return Record{}, fmt.Errorf("split history: %w", protowire.ParseError(n))
		}
		pieces, data = append(pieces, piece), data[n:]
	}
	if len(pieces)%2 == 0 {
		return Record{}, fmt.Errorf("history has %d pieces", len(pieces))
	}
	record := Record{Series: map[string]*history.Series{}}
	if err := json.Unmarshal(pieces[0], &record.Published); err != nil {
		return Record{}, fmt.Errorf("decode published advice: %w", err)
	}
	for pair := range slices.Chunk(pieces[1:], 2) {
		series, err := history.FromFormat1(pair[1])
		if err != nil {
			return Record{}, fmt.Errorf("decode container %s: %w", pair[0], err)
		}
		record.Series[string(pair[0])] = series
	}
	return record, nil
}
