package annotation

// Prices are the cluster's policy keys cpu-price, mem-price and currency. A price of zero is none.
type Prices struct {
	// CPU is for one core and Memory for one GiB, for an hour.
	CPU    float64 `json:"cpu,omitempty"`
	Memory float64 `json:"memory,omitempty"`
	// Currency is a symbol or a code, and may be empty.
	Currency string `json:"currency,omitempty"`
}
