package checkout

// A Kind is a cause that many refusals share, and the one remedy for them all. The zero value counts as Other.
type Kind struct{ Cause, Remedy string }

// The kinds of refusal. Each Cause follows a count of workloads.
var (
	Elsewhere  = Kind{"not deployed from this checkout", "run snug on their own repository, or name one to see why"}
	NotFetched = Kind{"from a chart that is not fetched", "add --fetch"}
	Helmfile   = Kind{"from a helmfile, which can run commands", "add --helmfile=ENVIRONMENT, or --helmfile=default, to let snug run it"}
	Terraform  = Kind{"from Terraform", "set the numbers in its helm_release"}
	NoChart    = Kind{"from a chart that snug cannot get", "name a copy with --source chart=FILE"}
	NoProgram  = Kind{"from a chart, with no program to render it", "put helm, and helmfile if you use it, on your PATH"}
	Unclear    = Kind{"with a source that is not certain", "name it with --source"}
	Differs    = Kind{"with other sizes in the source than in the cluster", "deploy the source first"}
	Shared     = Kind{"with a value that also sets something else", "give each a value, overlay or values file of its own"}
	Fixed      = Kind{"with a size that no value sets", "have the chart take it from a value"}
	Operator   = Kind{"made by an operator", "name the field with --source key=KEY"}
	Broken     = Kind{"with a source that does not render", "mend it"}
	Encrypted  = Kind{"in an encrypted file", UseSOPS}
	Other      = Kind{"for other causes", "see above"}
	Protected  = Kind{"in a file that snug may not replace", "make it writable, or run snug as its owner"}
)

// Of returns the problem with a kind.
func (p *Problem) Of(kind Kind) *Problem {
	sorted := *p
	sorted.Kind = kind
	return &sorted
}

// Refusef returns a problem whose remedy is that of its kind.
func (p Position) Refusef(kind Kind, cause string, args ...any) *Problem {
	return p.Problemf(kind.Remedy, cause, args...).Of(kind)
}
