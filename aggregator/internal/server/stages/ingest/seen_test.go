package ingest

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func TestSeenIsASetInAnyOrderAndAcrossCheckpoints(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	s, model := seen{}, map[[2]uint64]bool{}
	for step := range 3000 {
		id, sequence := random.Uint64N(3), 1+random.Uint64N(300)
		require.Equal(t, model[[2]uint64{id, sequence}], s.has(runID(id), sequence), "step %d", step)
		s.add(runID(id), sequence, noon)
		model[[2]uint64{id, sequence}] = true
		if step%100 == 0 {
			var err error
			s, err = decodeSeen(s.encode(noon))
			require.NoError(t, err)
		}
	}
}

func TestSeenFitsOneValueAndForgetsTheLongestSilent(t *testing.T) {
	const runs = 60_000
	s := seen{}
	for i := range uint64(runs) {
		s.add(idOf("node", i), 1, noon.Add(time.Duration(i)*time.Second))
	}
	now := noon.Add(runs * time.Second)
	assert.Less(t, len(s.encode(now))*4/3, 1<<20, "it is stored in base64")
	assert.True(t, s.has(idOf("node", runs-20_000), 1))
	assert.False(t, s.has(idOf("node", 0), 1))
	assert.Empty(t, s.encode(now.Add(runLifetime)))
}

func FuzzDecodeSeen(f *testing.F) {
	s := seen{}
	s.add(1, 1, noon)
	s.add(1, 5, noon)
	f.Add(s.encode(noon))
	f.Add([]byte{1, 1, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := decodeSeen(data); err == nil {
			s.add(1, 3, noon)
			_, err := decodeSeen(s.encode(noon))
			require.NoError(t, err)
		}
	})
}
