package fakegithub

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"strconv"

	"github.com/previewbot/previewbot/internal/sandbox/wire"
)

// list answers with the requested page of items, as a bare array.
func list[T any](s *Server, r *request, items []T) wire.Reply {
	return listIn(s, r, items, func(page []T) []T { return page })
}

// listIn answers with the requested page of items inside an envelope, and a
// Link header if more follow.
func listIn[T, E any](s *Server, r *request, items []T, envelope func(page []T) E) wire.Reply {
	size, _ := strconv.Atoi(r.Query.Get("per_page"))
	size = min(cmp.Or(max(size, 0), 30), cmp.Or(s.switches.MaxPageSize, 100))
	number, _ := strconv.Atoi(r.Query.Get("page"))
	number = max(number, 1)
	start, end := min((number-1)*size, len(items)), min(number*size, len(items))

	reply := wire.JSON(http.StatusOK, envelope(append([]T{}, items[start:end]...)))
	link := func(page int, rel string) string {
		query := maps.Clone(r.Query)
		query.Set("page", strconv.Itoa(page))
		return fmt.Sprintf("<%s%s?%s>; rel=%q", s.URL(), r.Path, query.Encode(), rel)
	}
	if end < len(items) {
		reply.Header.Set("Link", link(number+1, "next")+", "+link((len(items)+size-1)/size, "last"))
	}
	return conditional(r, reply)
}

// conditional adds an ETag to a reply. If the caller sent the same ETag, the reply becomes an empty 304. The ETag
// covers only the body, so the ETag of a full page does not change when another page is added.
func conditional(r *request, reply wire.Reply) wire.Reply {
	etag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(reply.Body))
	if r.http.Header.Get("If-None-Match") == etag {
		reply = wire.Reply{Status: http.StatusNotModified, Header: http.Header{}}
	}
	reply.Header.Set("ETag", etag)
	return reply
}
