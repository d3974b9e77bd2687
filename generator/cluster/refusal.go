package cluster

import (
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flux-shardgen/shardgen/generator/run"
)

// markedError reads as its cause, and is also its mark.
type markedError struct {
	error
	mark error
}

func (e markedError) Unwrap() []error { return []error{e.error, e.mark} }

// marked tells a failure from a refusal, and RBAC's refusals from admission's and a quota's, which have the same status.
func marked(err error) error {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return nil
	case answered && strings.Contains(status.Error(), "failed calling webhook"):
		return err // its status is 500, but it refuses the same writes for as long as it is down
	case !answered, passing(int(status.ErrStatus.Code)):
		return markedError{err, run.ErrPassing}
	case apierrors.IsForbidden(status) && strings.Contains(status.Error(), `" cannot `):
		return markedError{err, run.ErrNoRight}
	}
	return err
}
