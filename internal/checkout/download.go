package checkout

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Small files are downloaded side by side into memory. A larger file is streamed
// when its turn comes, so no connection is held open while it waits.
const (
	downloadsAtOnce = 8
	maxSmallBytes   = 256 << 10
)

// download is one file that takes a request of its own.
type download struct {
	path string
	size int64
	open Opener
	use  func(content io.Reader) error
}

// downloadAll calls each download's use in order, on the caller's goroutine.
func downloadAll(ctx context.Context, downloads []download) error {
	for batch := range slices.Chunk(downloads, downloadsAtOnce) {
		small := make([]bytes.Buffer, len(batch))
		group, groupCtx := errgroup.WithContext(ctx)
		for i, d := range batch {
			if d.size > maxSmallBytes {
				continue
			}
			group.Go(func() error {
				return d.run(groupCtx, func(content io.Reader) error {
					_, err := small[i].ReadFrom(io.LimitReader(content, d.size))
					return err
				})
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for i, d := range batch {
			if d.size <= maxSmallBytes {
				d.open = func(context.Context) (io.ReadCloser, error) { return io.NopCloser(&small[i]), nil }
			}
			if err := d.run(ctx, d.use); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d download) run(ctx context.Context, use func(io.Reader) error) error {
	body, err := d.open(ctx)
	if err == nil {
		defer body.Close()
		err = use(body)
	}
	if err != nil {
		return fmt.Errorf("download %q: %w", d.path, err)
	}
	return nil
}
