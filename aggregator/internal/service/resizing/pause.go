// Package resizing is the user's side of the modes rescue and auto: seeing what they would do, stopping them, and taking
// back what they did. It works with the user's own rights and needs no aggregator. Package target decides every size.
package resizing

import (
	"context"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/snug-dev/snug/aggregator/internal/core/target"
	"github.com/snug-dev/snug/aggregator/internal/kube"
	"github.com/snug-dev/snug/aggregator/internal/kube/install"
	"github.com/snug-dev/snug/aggregator/internal/kube/pause"
)

// Pause turns the switch on, in the user's name where the API server tells it.
func Pause(ctx context.Context, clients *kube.Clients, installed install.Install, restore bool) error {
	p := target.Pause{Restore: restore}
	if self, err := clients.Typed.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}); err == nil {
		p.By = self.Status.UserInfo.Username
	}
	return pause.Set(ctx, clients.Typed, installed.Namespace, p)
}

// Resume turns the switch off, and says whether it was on.
func Resume(ctx context.Context, clients *kube.Clients, installed install.Install) (wasOn bool, err error) {
	was, err := pause.Read(ctx, clients.Typed, installed.Namespace)
	if err != nil || !was.On {
		return false, err
	}
	return true, pause.Clear(ctx, clients.Typed, installed.Namespace)
}

// PauseOf is for showing, and is off where the user may not read the switch. The advice of each resized workload tells of
// a pause too, but only while the aggregator runs.
func PauseOf(ctx context.Context, clients *kube.Clients, namespace string) target.Pause {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	installed, err := install.Locate(ctx, clients, namespace)
	if err != nil {
		return target.Pause{}
	}
	p, _ := pause.Read(ctx, clients.Typed, installed.Namespace)
	return p
}
