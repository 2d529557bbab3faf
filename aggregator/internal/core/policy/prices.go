package policy

import (
	"errors"
	"regexp"

	"github.com/snug-dev/snug/pkg/annotation"
)

// The prices shape no advice, so they are no part of a Policy. Only the cluster has any, so that all sums are in one currency.
var (
	cpuPriceKey = &key{name: "cpu-price", parse: price, set: func(*Policy, float64) {}}
	memPriceKey = &key{name: "mem-price", parse: price, set: func(*Policy, float64) {}}
	currencyKey = &key{name: "currency", parse: currency, setText: func(*Policy, string) {}}
	priceKeys   = []*key{cpuPriceKey, memPriceKey, currencyKey}
)

const highestPrice = 1e9

func price(text string) (float64, error) {
	value, err := number(0, highestPrice)(text)
	if err != nil {
		return 0, errors.New("want an hour's price as a plain number with a decimal point, such as 0.031")
	}
	return value, nil
}

var currencyText = regexp.MustCompile(`^[\pL\p{Sc}]{0,8}$`)

func currency(text string) (float64, error) {
	if !currencyText.MatchString(text) {
		return 0, errors.New("want a symbol or a code of up to 8 letters, such as $ or EUR")
	}
	return 0, nil
}

// ArePrices says whether policy could have set p.
func ArePrices(p annotation.Prices) bool {
	return min(p.CPU, p.Memory) >= 0 && max(p.CPU, p.Memory) <= highestPrice && currencyText.MatchString(p.Currency)
}

// Prices are those that the layer sets. They are zero unless it has a price.
func (l Layer) Prices() (p annotation.Prices) {
	for _, s := range l.settings {
		switch s.key {
		case cpuPriceKey:
			p.CPU = s.value
		case memPriceKey:
			p.Memory = s.value
		case currencyKey:
			p.Currency = s.text
		}
	}
	if p.CPU == 0 && p.Memory == 0 {
		return annotation.Prices{}
	}
	return p
}
