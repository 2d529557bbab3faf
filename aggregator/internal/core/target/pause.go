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

// String says, for people, that the switch is on.
func (p Pause) String() string {
	text := "snug is paused for the whole cluster"
	if p.By != "" {
		text += " by " + p.By
	}
	if text += " since " + p.Since.UTC().Format("2006-01-02 15:04 MST"); p.Restore {
		text += ", with --restore"
	}
	return text + ". It resizes and rescues no pod until `snug resume`"
}
