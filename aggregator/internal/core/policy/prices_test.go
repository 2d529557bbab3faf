package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/pkg/annotation"
)

func TestPricesAreTheClustersAndAreChecked(t *testing.T) {
	configMap, _, err := Parse(map[string]string{"cpu-price": "0.03", "mem-price": " 4e-3\n", "currency": "€ "})
	require.NoError(t, err)
	flags, _, err := ParseFlags([]string{"cpu-price=0.05"})
	require.NoError(t, err)
	assert.Equal(t, annotation.Prices{CPU: 0.05, Memory: 0.004, Currency: "€"}, configMap.With(flags).Prices())
	assert.Equal(t, Default(), Resolve("", configMap))

	onlyCurrency, _, err := Parse(map[string]string{"currency": "EUR"})
	require.NoError(t, err)
	assert.Zero(t, onlyCurrency.Prices())

	own, notes, err := ParseAnnotations(map[string]string{AnnotationPrefix + "cpu-price": "1"})
	require.NoError(t, err)
	assert.Zero(t, own.Prices())
	assert.Equal(t, []string{"policy.snug.dev/cpu-price has no effect: only the cluster's policy sets prices"}, notes)

	for setting, want := range map[string]string{
		"cpu-price=0,031": "decimal point", "cpu-price=$0.03": "plain number", "mem-price=-1": "plain number", "mem-price=Inf": "plain number",
		"currency==1+1": "such as $ or EUR", "memory-price=1": "did you mean mem-price",
	} {
		_, _, err := ParseFlags([]string{setting})
		assert.ErrorContains(t, err, want, setting)
	}
}
