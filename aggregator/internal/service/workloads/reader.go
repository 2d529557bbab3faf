package workloads

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/snug-dev/snug/aggregator/internal/core/workload"
)

// Reader reads workloads one by one, and what bears on them once for each namespace. It is for one goroutine.
type Reader struct {
	// MaxAge is how long a namespace's objects may be used. Zero means for good.
	MaxAge time.Duration

	client     *Client
	namespaces map[string]*related
}

// Reader returns one that has read nothing yet.
func (c *Client) Reader() *Reader { return &Reader{client: c, namespaces: map[string]*related{}} }

// Live is an Item with what a change needs beside it.
type Live struct {
	Item
	// Object is the workload as it was read, or the holder of its template.
	Object *unstructured.Unstructured
	// HPAs names all that scale it, whatever their metrics.
	HPAs []string
	// Unread names the kinds that the user may not list.
	Unread []string
}

// Get reads one workload.
func (r *Reader) Get(ctx context.Context, ref workload.Ref) (Item, error) {
	live, err := r.Live(ctx, ref)
	return live.Item, err
}

// Live reads one workload, and keeps its object.
func (r *Reader) Live(ctx context.Context, ref workload.Ref) (Live, error) {
	rel := r.namespaces[ref.Namespace]
	if rel == nil || r.MaxAge > 0 && time.Since(rel.read) > r.MaxAge {
		fresh, err := r.client.readRelated(ctx, ref.Namespace, r.client.recommendations)
		if err != nil {
			return Live{}, err
		}
		rel, r.namespaces[ref.Namespace] = fresh, fresh
	}
	if _, found := rel.recommendations[ref]; ref.IsGroup() && !found {
		return Live{}, noSuchGroup(ref)
	}
	object, read, err := r.client.read(ctx, ref)
	if err != nil {
		return Live{}, err
	}
	if runner, found := r.client.runnerOf(ctx, read, rel); found {
		read = runner.heldBy(read)
	} else if from, found := read.TemplateHolder(); found {
		if template, holder, err := r.client.read(ctx, from); err == nil {
			object, read = template, read.heldBy(holder)
		}
	}
	return Live{Item: newItem(read, rel, time.Now()), Object: object, HPAs: rel.hpasOf(read.Workload), Unread: rel.unread}, nil
}
