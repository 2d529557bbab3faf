// Package compat holds today's programs to what each release promised: its stored state opens, and whatever was
// written against it keeps working.
//
// Each folder in testdata was written by that release's own programs, and is never written again. For a new release,
// add it to releases and run:
//
//	go test -tags record ./test/compat -run TestRecord -release format-1
package compat
