//go:build e2e

// Package e2e installs the chart on real nodes and checks what a user would see. "make e2e" runs it,
// and "make e2e-slow" runs the tests named TestSlow, each of which needs a release of its own.
//
// It takes its cluster from SNUG_E2E_KUBECONFIG and a registry that the nodes can pull from in SNUG_E2E_REGISTRY.
// It taints a node, so the cluster must be one that can be spared.
package e2e

import "testing"

// The scenarios share one release. Most of their time is waiting, so those that cannot disturb each other overlap.
func TestSnug(t *testing.T) {
	s := attach(t)
	t.Log(s.snug(t, "doctor"))
	s.install(t, chart, todaysImage(t))
	t.Log(s.snug(t, "doctor"))

	t.Run("running", func(t *testing.T) {
		together(t, "KnownLoadsGetTheRightAdviceAndNoPodRolls", s.knownLoads)
		together(t, "ALimit", s.limits)
		together(t, "AutoShrinksAnOversizedDeployment", s.autoShrinks)
		together(t, "memory", func(t *testing.T) {
			t.Run("kills", func(t *testing.T) {
				for _, node := range s.nodes {
					together(t, "AtTheLimitIsBumpedOnce/"+node, func(t *testing.T) { s.killAtLimit(t, node) })
					together(t, "OfAChildIsBumpedOnce/"+node, func(t *testing.T) { s.killOfChild(t, node) })
				}
				together(t, "InALoopAreFixedByApply", s.crashLoop)
				together(t, "AtStartEndWithinFiveUnderRescue", s.rescueAtStart)
			})
			t.Run("kills/WereSeenThroughEBPF", s.killsCameThroughEBPF)
			t.Run("ACrashLoopIsRescuedInItsBackOff", s.rescueInBackOff)
			// A rescue is a race, which is fair only on a node that is not busy starting pods.
			t.Run("GrowthIsKilledUnderAdviseAndLivesUnderRescue", s.growth)
		})
	})

	t.Run("lifecycle", s.lifecycle)
}

func together(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}
