package dashboard

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/snug-dev/snug/aggregator/internal/core/savings"
	"github.com/snug-dev/snug/pkg/annotation"
)

func TestATypedPriceGoesBeforeTheFlagsAndThoseBeforeTheClusters(t *testing.T) {
	policy := annotation.Prices{CPU: 0.04, Memory: 0.005, Currency: "EUR"}
	amounts := []pricedAmount{{amount: amount{CPU: 100_000, Memory: 1 << 30}}, {Amount: savings.Amount{CoreHours: -10}}}
	for want, c := range map[string]struct {
		cluster, flags annotation.Prices
		typed          map[string]string
	}{
		"[] ": {},
		"[2,923.65 EUR -0.40 EUR] 0.04 EUR a core-hour and 0.005 EUR a GiB-hour": {cluster: policy},
		"[£1,463.65 -£0.20] £0.02 a core-hour and £0.005 a GiB-hour":             {cluster: policy, flags: annotation.Prices{CPU: 0.02, Currency: "£"}},
		"[$7,300.00 -$1.00] $0.1 a core-hour":                                    {flags: annotation.Prices{CPU: 2, Memory: 3}, typed: map[string]string{"cpu": " ,1 ", "memory": ""}},
	} {
		a := moneyRequest{Cluster: c.cluster, Typed: c.typed, Amounts: amounts}.answer(c.flags)
		assert.Equal(t, want, fmt.Sprintf("%v %s", a.Worths, a.Rates))
	}
	for typed, fault := range map[string]string{"-1": "cannot be negative", "1,000": "write 1.000 or 1000", "$3": "must be a number", "NaN": "must be a number"} {
		a := moneyRequest{Cluster: policy, Typed: map[string]string{"cpu": typed}, Amounts: amounts}.answer(annotation.Prices{})
		assert.Contains(t, a.Faults["cpu"], fault)
		assert.Empty(t, a.Worths)
	}
}
