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
func Find(ctx context.Context, store *ledger.Ledger, target string) (ledger.Record, error) {
	target = strings.TrimSpace(target)
	parts := shortTarget.FindStringSubmatch(target)
	if parts == nil {
		parts = linkTarget.FindStringSubmatch(target)
	}
	if parts == nil {
		return ledger.Record{}, fmt.Errorf(
			"%q names no pull request: give OWNER/REPO#NUMBER, REPOSITORY_ID#NUMBER or its URL", target)
	}
	repository := parts[1]
	number, _ := strconv.Atoi(parts[2]) // The patterns bound it.
	id, err := strconv.ParseInt(repository, 10, 64)
	if err != nil {
		if id, err = repositoryID(ctx, store, repository, number); err != nil {
			return ledger.Record{}, err
		}
	}
	record, err := store.Get(ctx, ledger.Key{Repo: id, Number: number})
	if errors.Is(err, ledger.ErrNotFound) {
		err = fmt.Errorf("the ledger has no %s#%d; `bot list` shows what it has", repository, number)
	}
	return record, err
}

// FindToChange is Find for a command that writes. It rebuilds the record if that is damaged.
func FindToChange(ctx context.Context, store *ledger.Ledger, target string) (ledger.Record, error) {
	record, err := Find(ctx, store, target)
	if !errors.Is(err, ledger.ErrDamaged) {
		return record, err
	}
	key, _ := ledger.DamageIn(err)[0].Key()
	if err := store.Rebuild(ctx, err); err != nil {
		return ledger.Record{}, err
	}
	return store.Get(ctx, key)
}

// listToChange is the ledger's List for a command that writes. It rebuilds the records that are damaged.
func listToChange(ctx context.Context, store *ledger.Ledger) ([]ledger.Record, error) {
	records, err := store.List(ctx)
	if !errors.Is(err, ledger.ErrDamaged) {
		return records, err
	}
	if err := store.Rebuild(ctx, err); err != nil {
		return nil, err
	}
	return store.List(ctx)
}

// repositoryID finds a name among the live records, since the records of closed
// pull requests cannot be listed.
func repositoryID(ctx context.Context, store *ledger.Ledger, name string, number int) (int64, error) {
	records, err := store.List(ctx)
	var ids []int64
	for i := range records {
		id := records[i].Key.Repo
		if strings.EqualFold(records[i].Pull.Repository, name) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	var unnamed []string
	for _, damage := range ledger.DamageIn(err) {
		switch key, isRecord := damage.Key(); {
		case !isRecord || slices.Contains(ids, key.Repo):
		case damage.Names(name):
			ids = append(ids, key.Repo)
		case key.Number == number:
			unnamed = append(unnamed, fmt.Sprintf("%d#%d", key.Repo, number))
		}
	}
	switch {
	case len(ids) == 1:
		return ids[0], nil
	case len(ids) > 1:
		return 0, fmt.Errorf("the repositories %d have each been called %s: give REPOSITORY_ID#%d", ids, name, number)
	case len(unnamed) > 0:
		return 0, fmt.Errorf("no readable record names %s; if you mean a damaged one, give %s",
			name, strings.Join(unnamed, " or "))
	case err != nil && !errors.Is(err, ledger.ErrDamaged):
		return 0, err
	default:
		return 0, fmt.Errorf("the ledger has no open pull request of %s; for a closed one give REPOSITORY_ID#%d, "+
			"with the id from `gh api repos/%s --jq .id`", name, number, name)
	}
}
