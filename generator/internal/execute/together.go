package execute

import "golang.org/x/sync/errgroup"

// together handles several items at once, since each waits on the API server. Each keeps its own error.
func together[T any](items []T, handle func(T)) {
	const atOnce = 8
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error {
			handle(item)
			return nil
		})
	}
	_ = group.Wait()
}
