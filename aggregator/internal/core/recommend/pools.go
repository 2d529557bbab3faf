package recommend

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/snug-dev/snug/aggregator/internal/core/history"
	"github.com/snug-dev/snug/pkg/annotation"
)

// AppendPool adds the advice for one node pool, whose history is the input's, once it has settled.
func AppendPool(pools []annotation.Pool, name string, in Input) []annotation.Pool {
	advice := Advise(in)
	if advice.Provisional || len(advice.Containers) == 0 {
		return pools
	}
	for i := range advice.Containers {
		c := &advice.Containers[i]
		c.Running, c.Held, c.Template = nil, annotation.Held{}, nil
	}
	return append(pools, annotation.Pool{Name: name, Containers: advice.Containers})
}

// InPool returns a container's advice for a node pool, or else that for all. It is nil if there is neither.
func InPool(advice annotation.Recommendation, pool, container string) *annotation.Container {
	return cmp.Or(inPool(advice.Pools, pool, container), advice.Container(container))
}

func inPool(pools []annotation.Pool, pool, container string) *annotation.Container {
	for _, p := range pools {
		if p.Name == pool {
			return annotation.Recommendation{Containers: p.Containers}.Container(container)
		}
	}
	return nil
}

// settlePools is Settle's rule for each pool's containers.
func settlePools(last, fresh []annotation.Pool, mayFall, mayTellKill bool) (next []annotation.Pool, fell bool) {
	for _, pool := range fresh {
		pool.Containers = slices.Clone(pool.Containers)
		for i := range pool.Containers {
			if old := inPool(last, pool.Name, pool.Containers[i].Name); old != nil {
				fell = settle(old, &pool.Containers[i], mayFall, mayTellKill) || fell
			}
		}
		next = append(next, pool)
	}
	return next, fell
}

// Expire lets old history go, and any series that has been silent for longer than a time other than zero. It says
// whether any series went altogether.
func Expire(in Input, silence time.Duration) bool {
	before := len(in.Series)
	maps.DeleteFunc(in.Series, func(container string, series *history.Series) bool {
		return silence > 0 && in.Now.Sub(series.Last()) > silence || series.Expire(in.Now, Retention(in, container))
	})
	return len(in.Series) < before
}
