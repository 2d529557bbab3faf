package checkpoint

import (
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/types"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
	"github.com/snug-dev/snug/aggregator/internal/kube/catalog"
	"github.com/snug-dev/snug/aggregator/internal/server/plumbing/store"
)

// Policies is the Part that keeps each object's last good policy, which must outlast a restart as a mistake in it does.
type Policies struct{ *catalog.LastGood }

// Entries implements Part.
func (p Policies) Entries() []store.Entry { return policyEntries(p.All()) }

// Unsaved implements Eager.
func (p Policies) Unsaved() []store.Entry { return policyEntries(p.TakeNew()) }

func policyEntries(policies []catalog.GoodPolicy) []store.Entry {
	return store.Chunks(store.Policies, policies, 200, func(chunk []catalog.GoodPolicy) proto.Message {
		var out stored.Policies
		for _, good := range chunk {
			out.Policies = append(out.Policies, &stored.Policy{Holder: stored.RefOf(good.Holder), Uid: string(good.UID), Settings: good.Settings})
		}
		return &out
	})
}

// Restore implements Part.
func (p Policies) Restore(_ store.Key, value store.Value) error {
	var in stored.Policies
	if err := proto.Unmarshal(value.Data, &in); err != nil {
		return err
	}
	for _, good := range in.GetPolicies() {
		p.Recall(catalog.GoodPolicy{Holder: good.GetHolder().Workload(), UID: types.UID(good.GetUid()), Settings: good.GetSettings()})
	}
	return nil
}
