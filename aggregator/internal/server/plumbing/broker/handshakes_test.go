package broker

import (
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACrowdWaitsForTheStartAndThenComesInAtAPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pace, agents = handshakesPerSecond, 25 * handshakesPerSecond
		q := newHandshakes()
		var in, refused atomic.Int64
		for i := range agents {
			go func() {
				if q.wait(strconv.Itoa(i)) == nil {
					in.Add(1)
				} else {
					refused.Add(1)
				}
			}()
		}
		time.Sleep(15 * time.Second)
		assert.EqualValues(t, pace, in.Load(), "a small cluster does not wait")

		q.started()
		time.Sleep(5 * time.Second)
		assert.InDelta(t, pace+pace+5*pace, in.Load(), 2)
		assert.InDelta(t, agents-pace-pace-10*pace, refused.Load(), 2, "those whose turn would come too late are told at once")
		q.close()
		synctest.Wait()
		assert.EqualValues(t, agents, in.Load()+refused.Load(), "nobody is left in line")
	})
}

func TestAStartThatIsStuckLetsAgentsIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newHandshakes()
		q.arrivals.Store(5000)
		assert.ErrorContains(t, q.wait("agent"), "too many agents")
		assert.NoError(t, q.wait("agent"))
	})
}

func TestOneNoisyClientKeepsNoAgentOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newHandshakes()
		defer q.close()
		q.started()
		for range 20_000 {
			go func() { _ = q.wait("noisy") }()
		}
		synctest.Wait()
		began := time.Now()
		require.NoError(t, q.wait("agent"))
		assert.Less(t, time.Since(began), 3*time.Second/handshakesPerSecond)
	})
}
