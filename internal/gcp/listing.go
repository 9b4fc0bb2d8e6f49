package gcp

import (
	"context"
	"errors"

	"google.golang.org/api/iterator"
)

// listing starts one of the clients' iterators.
type listing func(context.Context) iterator.Pageable

type page[Item any] struct {
	items []Item
	next  string
	err   error
}

// listAll returns every item of a listing, or none.
func listAll[Item any](ctx context.Context, pageSize int, list listing) ([]Item, error) {
	var all []Item
	if err := listEach(ctx, pageSize, list, func(item Item) { all = append(all, item) }); err != nil {
		return nil, err
	}
	return all, nil
}

// listEach holds one page at a time.
func listEach[Item any](ctx context.Context, pageSize int, list listing, visit func(Item)) error {
	return eachPage(func(token string) (page[Item], error) { return listPage[Item](ctx, pageSize, token, list) }, visit)
}

// allPages is listAll for the clients that have no iterators.
func allPages[Item any](
	ctx context.Context, list func(ctx context.Context, token string) ([]Item, string, error),
) ([]Item, error) {
	var all []Item
	err := eachPage(func(token string) (page[Item], error) {
		return call(ctx, func(ctx context.Context) (got page[Item], err error) {
			got.items, got.next, err = list(ctx, token)
			return got, err
		})
	}, func(item Item) { all = append(all, item) })
	if err != nil {
		return nil, err
	}
	return all, nil
}

func eachPage[Item any](read func(token string) (page[Item], error), visit func(Item)) error {
	for token := ""; ; {
		got, err := read(token)
		if err != nil {
			return err
		}
		for _, item := range got.items {
			visit(item)
		}
		switch got.next {
		case "":
			return nil
		case token:
			return errors.New("a listing gave the same page twice")
		}
		token = got.next
	}
}

// listPage enforces the deadline itself, because the list methods of the REST clients ignore their context. An
// abandoned request ends at the HTTP client's own timeout.
func listPage[Item any](ctx context.Context, size int, token string, list listing) (page[Item], error) {
	return call(ctx, func(ctx context.Context) (page[Item], error) {
		done := make(chan page[Item], 1)
		go func() {
			var got page[Item]
			got.next, got.err = iterator.NewPager(list(ctx), size, token).NextPage(&got.items)
			done <- got
		}()
		select {
		case got := <-done:
			return got, got.err
		case <-ctx.Done():
			return page[Item]{}, ctx.Err()
		}
	})
}
