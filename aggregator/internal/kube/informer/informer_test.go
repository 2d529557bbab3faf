package informer

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// expiring has two pages, and lets the first continue token expire.
type expiring struct{ expired bool }

func (e *expiring) List(_ context.Context, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	page := &metav1.PartialObjectMetadataList{Items: []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Name: "after-" + options.Continue}}}}
	switch {
	case options.Continue == "":
		page.Continue = "first"
	case !e.expired:
		e.expired = true
		return nil, apierrors.NewResourceExpired("too old")
	}
	return page, nil
}

func (*expiring) Watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if options.SendInitialEvents != nil {
		return nil, apierrors.NewBadRequest("this server streams no lists")
	}
	return watch.NewFake(), nil
}

func TestAListThatExpiresBetweenPagesIsNotTakenForAllThereIs(t *testing.T) {
	m := New("things", From(&expiring{}), func(o *metav1.PartialObjectMetadata) *string { return &o.Name }, func(Name, *string, *string) {})
	go m.Run(t.Context())
	assert.NoError(t, m.AwaitSync(t.Context()))
	assert.Len(t, m.All(), 2)
}
