package operator

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/previewbot/previewbot/internal/ledger"
)

var (
	shortTarget = regexp.MustCompile(`^([\w.-]+/[\w.-]+|[0-9]{1,18})#([1-9][0-9]{0,8})$`)
	linkTarget  = regexp.MustCompile(`^(?:https?://)?[^/]+/([\w.-]+/[\w.-]+)/pull/([1-9][0-9]{0,8})(?:[/?#].*)?$`)
)

// Find returns the record of OWNER/NAME#NUMBER, REPOSITORY_ID#NUMBER or a pull
// request's URL.
func Find(ctx context.Context, book *ledger.Ledger, target string) (ledger.Record, error) {
	target = strings.TrimSpace(target)
	parts := shortTarget.FindStringSubmatch(target)
	if parts == nil {
		parts = linkTarget.FindStringSubmatch(target)
	}
	if parts == nil {
		return ledger.Record{}, fmt.Errorf("%q names no pull request: give OWNER/REPO#NUMBER, REPOSITORY_ID#NUMBER or its URL", target)
	}
	repository := parts[1]
	number, _ := strconv.Atoi(parts[2]) // The patterns bound it.
	id, err := strconv.ParseInt(repository, 10, 64)
	if err != nil {
		if id, err = repositoryID(ctx, book, repository, number); err != nil {
			return ledger.Record{}, err
		}
	}
	record, err := book.Get(ctx, ledger.Key{Repo: id, Number: number})
	if errors.Is(err, ledger.ErrNotFound) {
		err = fmt.Errorf("the ledger has no %s#%d; `bot list` shows what it has", repository, number)
	}
	return record, err
}

// FindToChange is Find for a command that writes. It rebuilds the record if that is damaged.
func FindToChange(ctx context.Context, book *ledger.Ledger, target string) (ledger.Record, error) {
	record, err := Find(ctx, book, target)
	if !errors.Is(err, ledger.ErrDamaged) {
		return record, err
	}
	key, _ := ledger.DamageIn(err)[0].Key()
	if err := book.Rebuild(ctx, err); err != nil {
		return ledger.Record{}, err
	}
	return book.Get(ctx, key)
}

// listToChange is the ledger's List for a command that writes. It rebuilds the records that are damaged.
func listToChange(ctx context.Context, book *ledger.Ledger) ([]ledger.Record, error) {
	records, err := book.List(ctx)
	if !errors.Is(err, ledger.ErrDamaged) {
		return records, err
	}
	if err := book.Rebuild(ctx, err); err != nil {
		return nil, err
	}
	return book.List(ctx)
}

// repositoryID finds a name among the live records, since those of closed pull
// requests cannot be listed.
func repositoryID(ctx context.Context, book *ledger.Ledger, name string, number int) (int64, error) {
	records, err := book.List(ctx)
	var ids []int64
	for i := range records {
		if id := records[i].Key.Repo; strings.EqualFold(records[i].Pull.Repository, name) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	var nameless []string
	for _, damage := range ledger.DamageIn(err) {
		switch key, isRecord := damage.Key(); {
		case !isRecord || slices.Contains(ids, key.Repo):
		case damage.Names(name):
			ids = append(ids, key.Repo)
		case key.Number == number:
			nameless = append(nameless, fmt.Sprintf("%d#%d", key.Repo, number))
		}
	}
	switch {
	case len(ids) == 1:
		return ids[0], nil
	case len(ids) > 1:
		return 0, fmt.Errorf("the repositories %d have each been called %s: give REPOSITORY_ID#%d", ids, name, number)
	case len(nameless) > 0:
		return 0, fmt.Errorf("no readable record names %s; if you mean a damaged one, give %s",
			name, strings.Join(nameless, " or "))
	case err != nil && !errors.Is(err, ledger.ErrDamaged):
		return 0, err
	default:
		return 0, fmt.Errorf("the ledger has no open pull request of %s; for a closed one give REPOSITORY_ID#%d, with the id from `gh api repos/%s --jq .id`", name, number, name)
	}
}
