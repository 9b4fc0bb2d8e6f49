package ledger_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/previewbot/previewbot/internal/ledger"
)

// Each format has fixtures that set every field. Ledgers hold such documents, so never
// change or remove a value of a released format. A new optional field is added to the newest fixture.

func fixture(t testing.TB, name string, format int) []byte {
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
	case v.Type() == reflect.TypeFor[ledger.UnknownFields]():
	case v.Type() == reflect.TypeFor[ledger.Key]() && !v.IsZero(): // No one key sets every field.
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
		t.Errorf(
			"the fixture of format %d has no %s: see ledger.Format for whether it needs a new format",
			ledger.Format,
			path,
		)
	}
}

func TestTheFixturesSetEveryField(t *testing.T) {
	checkSetsEveryField[ledger.Record](t, "record")
	checkSetsEveryField[ledger.Repository](t, "repository")
	checkSetsEveryField[ledger.Sweep](t, "sweep")
	checkSetsEveryField[ledger.Reservation](t, "name")
}

func TestFormat1GetsActorsAndAPlace(t *testing.T) {
	const body = `{"format": 1, "value": {"key": {"repo": 42, "number": 69},
		"inbox": {"commands": [
			{"id": "comment-7", "verb": "stop", "comment": 7}, {"id": "operator-A", "verb": "destroy"},
			{"id": "check-3", "verb": "rerun"}, {"id": "suite-ab", "verb": "rerun"},
			{"id": "queue-abc", "verb": "merge-group"}]},
		"preview": {"resources": [
			{"kind": "slot", "name": "max_previews"},
			{"kind": "service", "project": "previews", "region": "europe-west1", "name": "web"},
			{"kind": "secret-readers", "project": "secrets", "name": "token"}]}}}`
	onEachBackend(t, func(s *store) {
		_, err := s.backend.Put(s.Context(), ledger.Document{ID: key.String(), Group: "previews", Body: []byte(body)})
		s.is(err, nil)
		s.wake(key, ledger.Note{}) // This writes the newest format.
		record := s.get(key)
		var actors []ledger.Actor
		for _, command := range record.Inbox.Commands {
			actors = append(actors, command.Actor)
		}
		s.equal("actors", actors, []ledger.Actor{
			ledger.ActorCommenter, ledger.ActorOperator, ledger.ActorRerun, ledger.ActorRerun, ledger.ActorMergeQueue,
		})
		s.equal("place", record.Place, ledger.Place{Project: "previews", Region: "europe-west1"})
	})
}

func TestUnknownFieldsSurviveAWakeAndAPass(t *testing.T) {
	const value = `{"key": {"repo": 42, "number": 69}, "new": 9007199254740993, "inbox": {"new": ["a"]},
		"preview": {"new": {"b": true}, "controls": {"new": "c"}, "published": {"new": "d"}}}`
	onEachBackend(t, func(s *store) {
		body := fmt.Appendf(nil, `{"format": %d, "value": %s}`, ledger.Format, value)
		_, err := s.backend.Put(s.Context(), ledger.Document{ID: key.String(), Group: "previews", Body: body})
		s.is(err, nil)
		s.wake(key, ledger.Note{})
		lease, record, err := s.ledger.Acquire(s.Context(), key, "replica", term)
		s.is(err, nil)
		s.wake(key, ledger.Note{}) // The pass's write conflicts, and reads the record again.
		_, err = lease.Finish(s.Context(), record.Clone().Preview)
		s.is(err, nil)

		doc, err := s.backend.Get(s.Context(), key.String())
		s.is(err, nil)
		decoder := json.NewDecoder(bytes.NewReader(doc.Body))
		decoder.UseNumber()
		var stored struct{ Value any }
		s.is(decoder.Decode(&stored), nil)
		got := leaves(map[string]any{}, "", stored.Value)
		for path, want := range map[string]any{
			".new": json.Number("9007199254740993"), ".inbox.new[]": "a",
			".preview.new.b": true, ".preview.controls.new": "c", ".preview.published.new": "d",
		} {
			s.equal(path, got[path], want)
		}
	})
}

// BenchmarkRewrite is the ledger's own work for a webhook: it decodes and encodes a record.
func BenchmarkRewrite(b *testing.B) {
	backend := &oneDocument{doc: ledger.Document{ID: key.String(), Group: "previews"}}
	backend.doc.Body = fixture(b, "record", ledger.Format)
	records := ledger.TablesOn(backend).Records
	for b.Loop() {
		record, version, err := records.Get(b.Context(), key.String())
		if err == nil {
			_, err = records.Put(b.Context(), key.String(), record, version)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

type oneDocument struct {
	ledger.Backend
	doc ledger.Document
}

func (o *oneDocument) Get(context.Context, string) (ledger.Document, error) { return o.doc, nil }

func (o *oneDocument) Put(_ context.Context, doc ledger.Document) (ledger.Version, error) {
	o.doc = doc
	return "", nil
}
