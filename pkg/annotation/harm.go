package annotation

import "time"

// Harm says that a decrease was followed by a sign of harm. Until it ends, the advice is not below the earlier size.
type Harm struct {
	Time time.Time `json:"time"`
	// Sign is for people, such as "an OOM kill in pod web-0".
	Sign    string    `json:"sign"`
	Lowered Size      `json:"lowered"`
	Earlier Size      `json:"earlier"`
	Until   time.Time `json:"until"`
	// Restored says that snug lowered the pods itself, and gives them the earlier size again.
	Restored bool `json:"restored,omitempty"`
}
