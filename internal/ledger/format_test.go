package ledger_test

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// Each format has fixtures that set every field. Never change those of a
// released format: ledgers hold such documents.

func fixture(t *testing.T, name string, format int) []byte {
	t.Helper()
	body, err := os.ReadFile(fmt.Sprintf("testdata/%s-format-%d.json", name, format))
	if err != nil {
		t.Fatal(err)
	}
	return body
}

// leaves collects a JSON value's scalars by their paths.
func leaves(into map[string]any, path string, value any) map[string]any {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			leaves(into, path+"."+name, field)
		}
	case []any:
		for _, item := range value {
			path += "[]"
			leaves(into, path, item)
		}
	default:
		into[path] = value
	}
	return into
}

func checkOpensWhole[T any](s *store, table ledger.Table[T], name, id, group string, format int) {
	body := fixture(s.T, name, format)
	_, err := s.backend.Put(s.Context(), ledger.Document{ID: id, Group: group, Body: body})
	s.is(err, nil)
	value, _, err := table.Get(s.Context(), id)
	s.is(err, nil)
	opened, err := json.Marshal(value)
	s.is(err, nil)
	var stored struct{ Value any }
	var kept any
	s.is(json.Unmarshal(body, &stored), nil)
	s.is(json.Unmarshal(opened, &kept), nil)
	got := leaves(map[string]any{}, name, kept)
	for path, want := range leaves(map[string]any{}, name, stored.Value) {
		s.equal(path, got[path], want)
	}
}

func TestEveryFormatOpensWhole(t *testing.T) {
	for format := 1; format <= ledger.Format; format++ {
		onEachBackend(t, func(s *store) {
			tables := ledger.TablesOn(s.backend)
			checkOpensWhole(s, tables.Records, "record", "pr-42-69", "previews", format)
			s.wantListed(nil, 69)
			checkOpensWhole(s, tables.Repositories, "repository", "repo-571", "repositories", format)
			checkOpensWhole(s, tables.Sweeps, "sweep", "sweep", "sweeps", format)
		})
	}
}

// unset returns the paths of the fields under v that have no value.
func unset(v reflect.Value, path string) (paths []string) {
	switch {
	case v.IsZero():
		return []string{path}
	case v.Kind() == reflect.Pointer:
		return unset(v.Elem(), path)
	case v.Kind() == reflect.Slice:
		return unset(v.Index(0), path)
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
		for field, value := range v.Fields() {
			paths = append(paths, unset(value, path+"."+field.Name)...)
		}
	}
	return paths
}

func checkSetsEveryField[T any](t *testing.T, name string) {
	var stored struct{ Value T }
	if err := json.Unmarshal(fixture(t, name, ledger.Format), &stored); err != nil {
		t.Fatal(err)
	}
	for _, path := range unset(reflect.ValueOf(stored.Value), name) {
		t.Errorf("format %d has no %s, so an older replica would drop it: raise Format and add fixtures", ledger.Format, path)
	}
}

func TestANewFieldNeedsANewFormat(t *testing.T) {
	checkSetsEveryField[ledger.Record](t, "record")
	checkSetsEveryField[ledger.Repository](t, "repository")
	checkSetsEveryField[ledger.Sweep](t, "sweep")
	checkSetsEveryField[ledger.Reservation](t, "name")
}
