package unit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuantitiesAreReadRoundingUpAndWrittenAsKubernetesDoes(t *testing.T) {
	for text, want := range map[string]string{"250m": "250m", "1.5": "1500m", "2000m": "2", "100u": "1m", "1e3": "1000", "0": "0"} {
		var m Millicores
		require.NoError(t, m.UnmarshalText([]byte(text)))
		assert.Equal(t, want, m.String())
	}
	for text, want := range map[string]string{"512Mi": "512Mi", "1024Mi": "1Gi", "1.5Gi": "1536Mi", "1G": "1G", "2G": "2G", "1.5G": "1500M", "58243235": "58243235", "1500m": "2"} {
		var b Bytes
		require.NoError(t, b.UnmarshalText([]byte(text)))
		assert.Equal(t, want, b.String())
	}
}

func TestABadQuantityIsNamed(t *testing.T) {
	for _, text := range []string{"", "lots", "-1", "512MB", "9Ei", "1e999999999", "1e-999999999"} {
		assert.ErrorContains(t, new(Bytes).UnmarshalText([]byte(text)), `"`+text+`"`)
	}
}

func TestCeilMi(t *testing.T) {
	assert.Equal(t, []Bytes{0, Mi, Mi, 2 * Mi}, []Bytes{Bytes(0).CeilMi(), Bytes(1).CeilMi(), Mi.CeilMi(), (Mi + 1).CeilMi()})
}
