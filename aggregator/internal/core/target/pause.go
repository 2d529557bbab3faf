package target

import "time"

// Pause is the stop switch for the whole cluster. The zero value is off.
type Pause struct {
	On bool `json:"on"`
	// Restore also returns pods to their templates' sizes.
	Restore bool      `json:"restore,omitempty"`
	By      string    `json:"by,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}
