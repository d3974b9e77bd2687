package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flux-shardgen/shardgen/generator/internal/owner"
)

// client-go's leader election waits out a whole term before it takes over, so a
// CronJob that never waits could never follow a dead holder. This Lease expires
// by its renew time instead.
const (
	leaseTerm = 30 * time.Second
	// A holder gives up well before its term ends, which leaves room for clock skew.
	renewDeadline = 20 * time.Second
	renewEvery    = 5 * time.Second
)

// successAnnotation is kept on the Lease, the one object that a run with nothing to do writes.
const successAnnotation = "shardgen.dev/last-success"

// ErrLeaseLost means that another run may be writing now.
var ErrLeaseLost = errors.New("this run lost its Lease, and has stopped writing; the next run resumes its work")

// Lease is the right to write to one policy's objects.
type Lease struct {
	client                      *Client
	namespace, policy, identity string
	mutex                       sync.Mutex
	// owners are those of all that is written under the Lease.
	owners owners
	// stop ends the run that holds it.
	stop context.CancelCauseFunc
}

var leaseKind = coordinationv1.SchemeGroupVersion.WithKind("Lease")

// Lease returns a policy's Lease, not yet taken.
func (c *Client) Lease(namespace, policy string) *Lease {
	host, _ := os.Hostname()
	return &Lease{client: c, namespace: namespace, policy: policy, identity: host + "_" + rand.Text()[:8]}
}

func (l *Lease) name() string { return "shardgen-" + l.policy }

func (l *Lease) String() string { return "Lease/" + l.namespace + "/" + l.name() }

func (l *Lease) read(ctx context.Context) (*coordinationv1.Lease, error) {
	return find[coordinationv1.Lease](ctx, l.client, "Lease", l.namespace, l.name())
}

// holderOf ignores a Lease that was renewed more than a term ago, or more than a
// term from now: whoever wrote that has a wrong clock, and if alive will find it lost.
func holderOf(lease *coordinationv1.Lease) string {
	if lease == nil || lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time).Abs() > leaseTerm {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// Read returns who holds the Lease, or "", and when a run last succeeded, or the zero time.
func (l *Lease) Read(ctx context.Context) (holder string, lastSuccess time.Time, err error) {
	lease, err := l.read(ctx)
	if lease != nil {
		lastSuccess, _ = time.Parse(time.RFC3339, lease.Annotations[successAnnotation]) // a Lease may have none
	}
	return holderOf(lease), lastSuccess, err
}

// Take tries once to take the Lease. It returns the rival that holds it, or "" on success.
func (l *Lease) Take(ctx context.Context) (rival string, err error) {
	lease, err := l.read(ctx)
	if rival := holderOf(lease); err != nil || rival != "" && rival != l.identity {
		return rival, err
	}
	if err := l.findOwners(ctx, lease); err != nil {
		return "", err
	}
	now := metav1.NowMicro()
	spec := coordinationv1.LeaseSpec{
		HolderIdentity:       &l.identity,
		LeaseDurationSeconds: new(int32(leaseTerm / time.Second)),
		AcquireTime:          &now,
		RenewTime:            &now,
	}
	switch {
	case lease == nil:
		meta := metav1.ObjectMeta{Namespace: l.namespace, Name: l.name(), Labels: owner.Labels(l.policy, l.name())}
		first := &coordinationv1.Lease{ObjectMeta: meta, Spec: spec}
		l.tie(first)
		err = l.client.kube.Create(ctx, first)
	case !owner.Labelled(l.policy, lease):
		return "", fmt.Errorf("%s is not shardgen's; remove it, or rename the policy", l)
	default:
		lease.Spec = spec
		l.tie(lease)
		err = l.client.kube.Update(ctx, lease)
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return "another run", nil
	case apierrors.IsNotFound(err) && lease == nil:
		return "", fmt.Errorf("namespace %s does not exist; install Flux first, or check the bundle", l.namespace)
	case err != nil:
		return "", fmt.Errorf("%s cannot be taken: %w", l, err)
	}
	return "", nil
}

func (l *Lease) tie(o metav1.Object) { o.SetOwnerReferences(l.owners.addedTo(o.GetOwnerReferences())) }

// confirm ends the run unless it can be seen to hold the Lease still.
func (l *Lease) confirm(ctx context.Context) error {
	holder, _, err := l.Read(ctx)
	if err == nil && holder != l.identity {
		err = ErrLeaseLost
	}
	if err != nil {
		l.stop(cmp.Or(context.Cause(ctx), err))
	}
	return err
}

// Keep renews the Lease until the context that it returns is cancelled. It
// cancels that context itself, with ErrLeaseLost, if it cannot.
func (l *Lease) Keep(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	l.stop = cancel
	go func() {
		deadline := time.AfterFunc(renewDeadline, func() { cancel(ErrLeaseLost) })
		defer deadline.Stop()
		for ticks := time.Tick(renewEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			err := l.edit(ctx, func(lease *coordinationv1.Lease) error {
				lease.Spec.RenewTime = new(metav1.NowMicro())
				return l.client.kube.Update(ctx, lease)
			})
			if err == nil {
				deadline.Reset(renewDeadline)
			} else if errors.Is(err, ErrLeaseLost) {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Ending is how a run ended, as the Lease records it.
type Ending int

// The endings.
const (
	Unfinished Ending = iota
	Succeeded
	// Uninstalled deletes the Lease.
	Uninstalled
)

// Unlock gives the Lease up, if this run holds it.
func (l *Lease) Unlock(ctx context.Context, ending Ending) error {
	unlock := func(lease *coordinationv1.Lease) error {
		switch ending {
		case Uninstalled:
			lease.SetGroupVersionKind(leaseKind)
			return l.client.Delete(ctx, lease)
		case Succeeded:
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, successAnnotation, time.Now().UTC().Format(time.RFC3339))
		case Unfinished:
		}
		lease.Spec.HolderIdentity = nil
		return l.client.kube.Update(ctx, lease)
	}
	err := l.edit(ctx, unlock)
	if apierrors.IsConflict(err) { // a renewal was still on its way
		err = l.edit(ctx, unlock)
	}
	if errors.Is(err, ErrLeaseLost) {
		return nil
	}
	return err
}

func (l *Lease) edit(ctx context.Context, write func(*coordinationv1.Lease) error) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	lease, err := l.read(ctx)
	if err != nil {
		return err
	}
	if lease == nil || ptr.Deref(lease.Spec.HolderIdentity, "") != l.identity {
		return ErrLeaseLost
	}
	return write(lease)
}
