package catalog

import (
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// GoodPolicy is the settings that an object last had without a mistake.
type GoodPolicy struct {
	Holder   workload.Ref
	UID      types.UID
	Settings map[string]string
}

// LastGood remembers them for every object that holds policy. Its zero value is ready to use.
type LastGood struct {
	mu       sync.Mutex
	policies map[workload.Ref]lastGood
	fresh    []GoodPolicy
}

type lastGood struct {
	GoodPolicy
	// recalled says that it comes from before the start, and has not been asked for since.
	recalled bool
}

// Recall takes back a policy from before a restart, unless its holder has had a good one since.
func (l *LastGood) Recall(p GoodPolicy) { l.put(lastGood{p, true}) }

func (l *LastGood) put(p lastGood) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.policies == nil {
		l.policies = map[workload.Ref]lastGood{}
	}
	if known, found := l.policies[p.Holder]; !found || known.recalled || !p.recalled {
		l.policies[p.Holder] = p
	}
	if !p.recalled {
		l.fresh = append(l.fresh, p.GoodPolicy)
	}
}

func (l *LastGood) forget(holder workload.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.policies, holder)
}

// of returns nothing for an object that was made again under the same name.
func (l *LastGood) of(holder workload.Ref, uid types.UID) map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.policies[holder]
	if p.UID != uid {
		return nil
	}
	l.policies[holder] = lastGood{GoodPolicy: p.GoodPolicy}
	return p.Settings
}

// All returns them in no order.
func (l *LastGood) All() (all []GoodPolicy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.policies {
		all = append(all, p.GoodPolicy)
	}
	return all
}

// TakeNew returns those that were read since the last call, in order.
func (l *LastGood) TakeNew() (fresh []GoodPolicy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fresh, l.fresh = l.fresh, nil
	return fresh
}

// Prune forgets what was recalled for objects that have since gone, or dropped their policy. Call it once every
// workload has been looked up.
func (l *LastGood) Prune() {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.policies, func(_ workload.Ref, p lastGood) bool { return p.recalled })
}
