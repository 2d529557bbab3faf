package recommend

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/pkg/report"
	"github.com/snug-dev/snug/pkg/unit"
)

// deploy changes the template, as the advisor would see it.
func (w *world) deploy(image string, requests, limits unit.Resources) *world {
	c := w.Workload.Container("app")
	c.Repository, c.Requirements = report.RepositoryHash(image), size(requests, limits)
	w.series("app")
	NoteTemplate(w.Input)
	return w
}

func running(image string, l load) load {
	l.repository = report.RepositoryHash(image)
	return l
}

func TestAnotherProgramIsAdvisedFromItsOwnSamples(t *testing.T) {
	tiny, large := running("shop/proxy", load{cpu: 10, memory: 30 * mi}), running("shop/search", load{cpu: 900, memory: 6 * gi})
	w := newWorld(t, none, none).deploy("shop/proxy:1", res(1000, 8*gi), none).run(week, tiny).killAt(20 * mi)
	settled := w.app()
	assert.Equal(t, settled, w.deploy("mirror.example/shop/proxy:2", res(1000, 8*gi), none).app(), "a new tag is the same program")

	c := w.deploy("shop/search:1", res(1000, 8*gi), none).run(time.Hour, tiny).app()
	assert.Equal(t, res(1000, 8*gi), c.Requests, "only old pods run")
	assert.True(t, c.Provisional)
	assert.Zero(t, Advise(w.Input).SettlesAt)
	assert.Empty(t, w.crane())
	c = w.run(time.Hour, large).app()
	assert.True(t, c.Provisional)
	assert.Nil(t, c.LastOOM)
	between(t, 6*gi, 9*gi, c.Requests.Memory)

	var err error
	w.Series["app"], err = history.FromStored(w.series("app").Stored("app"))
	require.NoError(t, err)
	c = w.deploy("shop/proxy:2", res(1000, 8*gi), none).app()
	assert.False(t, c.Provisional, "a rollback has its history")
	assert.Equal(t, settled.Requests, c.Requests)
}

func TestImagesThatNeverRanCostNoHistory(t *testing.T) {
	w := newWorld(t, none, none).deploy("web", res(1000, gi), none).run(week, running("web", steady))
	before := w.app()
	w.deploy("wbe", res(1000, gi), none).wait(0).deploy("wb", res(1000, gi), none).wait(0).deploy("web", res(1000, gi), none)
	assert.Equal(t, before, w.app())
}

func TestWhatSomeoneHasJustRaisedIsNotLoweredForAWarmUp(t *testing.T) {
	w := newWorld(t, none, none).deploy("web", res(1000, gi), res(0, gi)).run(week, load{cpu: 100, memory: 200 * mi})
	c := w.deploy("web", res(1000, 8*gi), res(0, 8*gi)).run(23*time.Hour, load{cpu: 100, memory: 200 * mi}).app()
	w.assertMemory(t, 8*gi, 8*gi)
	assert.Contains(t, c.Reason.Memory, "Not lowered before Mar 10 09:00 UTC, since the template was raised")
	assert.Equal(t, epoch.Add(week), c.RaisedAt)
	between(t, 7*gi, 8*gi, c.Held.Raised.Memory)
	between(t, 100, 140, c.Requests.CPU)

	w.run(time.Hour, load{cpu: 100, memory: 200 * mi}).assertMemory(t, 400*mi, 400*mi)
	assert.Zero(t, w.app().RaisedAt)
}

func TestAnUndoHoldsOnlyWhereSnugWouldLowerThePodsItself(t *testing.T) {
	for mode, held := range map[string]bool{"advise": false, "auto": true} {
		w := newWorld(t, none, none).set("mode="+mode).deploy("web", res(1000, gi), none).run(week, steady)
		w.deploy("web", w.app().Requests, none).deploy("web", res(1000, gi), none)
		assert.Equal(t, held, w.app().Requests == res(1000, gi), mode)
	}
}

func TestPublishedAdviceYieldsToANewerTemplate(t *testing.T) {
	w := newWorld(t, none, none).deploy("web:1", res(1000, gi), none).run(week, steady)
	advice := Advise(w.Input)
	now := func(image string, requests unit.Resources) unit.Resources {
		if c := ForTemplate(advice, w.deploy(image, requests, none).Workload, w.Constraints).Container("app"); c != nil {
			return c.Requests
		}
		return none
	}
	advised := advice.Containers[0].Requests
	assert.Equal(t, advised, now("web:2", res(1000, gi)))
	assert.Equal(t, advised, now("web:2", res(900, 900*mi)))
	assert.Equal(t, res(4000, advised.Memory), now("web:2", res(4000, gi)))
	assert.Equal(t, res(4000, 8*gi), now("web:2", res(4000, 8*gi)))
	assert.Equal(t, none, now("search:2", res(1000, gi)))
}
