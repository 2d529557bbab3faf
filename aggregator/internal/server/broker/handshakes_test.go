package broker

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestACrowdWaitsForTheStartAndThenComesInAtAPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newHandshakes()
		var in, refused atomic.Int64
		for range 5000 {
			go func() {
				if _, err := q.admit(nil); err == nil {
					in.Add(1)
				} else {
					refused.Add(1)
				}
			}()
		}
		time.Sleep(15 * time.Second)
		assert.EqualValues(t, 200, in.Load(), "a small cluster does not wait")

		q.started()
		time.Sleep(5 * time.Second)
		assert.InDelta(t, 200+200+5*200, in.Load(), 2)
		assert.InDelta(t, 5000-200-200-10*200, refused.Load(), 2, "those whose turn would come too late are told at once")
		q.close()
		synctest.Wait()
		assert.EqualValues(t, 5000, in.Load()+refused.Load(), "nobody is left in line")
	})
}

func TestAStartThatIsStuckLetsAgentsIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newHandshakes()
		q.arrivals.Store(5000)
		_, err := q.admit(nil)
		assert.ErrorContains(t, err, "too many agents")
		_, err = q.admit(nil)
		assert.NoError(t, err)
	})
}
