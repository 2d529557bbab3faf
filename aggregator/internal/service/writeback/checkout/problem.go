package checkout

import (
	"errors"
	"fmt"
)

// A Position is a file, named from the top of the checkout, and a line in it. Either may be unknown.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// A Problem is something that snug cannot do, with its place and what the user can do about it.
type Problem struct {
	Position
	Cause, Remedy string
	Kind          Kind
}

func (p *Problem) Error() string {
	text := p.Cause
	if p.File != "" {
		text = fmt.Sprint(p.Position, ": ", text)
	}
	if p.Remedy != "" {
		text += ": " + p.Remedy
	}
	return text
}

// Problemf returns a problem at the position.
func (p Position) Problemf(remedy, cause string, args ...any) *Problem {
	return &Problem{Position: p, Cause: fmt.Sprintf(cause, args...), Remedy: remedy}
}

// Wrap gives an error the position, unless it is a problem that has one.
func (p Position) Wrap(err error) *Problem {
	problem, ok := errors.AsType[*Problem](err)
	switch {
	case !ok:
		return p.Problemf("", "%v", err)
	case problem.File == "":
		return p.Problemf(problem.Remedy, "%s", problem.Cause).Of(problem.Kind)
	}
	return problem
}
