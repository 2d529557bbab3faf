package policy

// A Choice is true, false, or left to snug, which then decides by the circumstances.
type Choice struct{ made, yes bool }

// Or is the choice, or the fallback if none was made.
func (c Choice) Or(fallback bool) bool { return c.yes || !c.made && fallback }

func choiceKey(name string, field func(*Policy) *Choice) *key {
	return &key{name: name, parse: boolean, set: func(p *Policy, v float64) { *field(p) = Choice{true, v != 0} }}
}
