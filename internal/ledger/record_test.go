package ledger_test

import (
	"encoding/json"
	"flag"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/previewbot/previewbot/internal/ledger"
)

// A fixed seed makes every run alike. -rapid.seed chooses another.
func init() { _ = flag.Set("rapid.seed", "69") }

// fill draws every field by reflection, so that a new one is covered at once.
func fill(t *rapid.T, v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		if nanos := rapid.Int64Min(0).Draw(t, "time"); nanos > 0 {
			v.Set(reflect.ValueOf(time.Unix(0, nanos).UTC()))
		}
	case v.Type() == reflect.TypeFor[ledger.UnknownFields]():
		if rapid.Bool().Draw(t, "has a newer field") {
			v.Set(reflect.ValueOf(ledger.UnknownFields{"newer": []byte(`{"n":[1]}`)}))
		}
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(t, v.Field(i))
		}
	case v.Kind() == reflect.Pointer:
		if rapid.Bool().Draw(t, "set") {
			v.Set(reflect.New(v.Type().Elem()))
			fill(t, v.Elem())
		}
	case v.Kind() == reflect.Slice:
		n := rapid.IntRange(0, 2).Draw(t, "length")
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(t, v.Index(i))
		}
	case v.Kind() == reflect.String:
		v.SetString(rapid.StringN(0, 8, -1).Draw(t, "text"))
	case v.Kind() == reflect.Bool:
		v.SetBool(rapid.Bool().Draw(t, "flag"))
	case v.CanInt():
		v.SetInt(rapid.Int64().Draw(t, "number"))
	default:
		t.Fatalf("teach fill to draw a %s", v.Type())
	}
}

func drawRecord(t *rapid.T) (record ledger.Record) {
	fill(t, reflect.ValueOf(&record).Elem())
	return record
}

func TestARecordComesBackAsItWasStored(t *testing.T) {
	onEachBackend(t, func(s *store) {
		table := ledger.TablesOn(s.backend).Records
		var version ledger.Version
		rapid.Check(s.T, func(t *rapid.T) {
			want := drawRecord(t)
			want.Key = key
			written, err := table.Put(s.Context(), key.String(), want, version)
			if err != nil {
				t.Fatal(err)
			}
			version = written
			got, _, err := table.Get(s.Context(), key.String())
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Fatalf("%v (-want +got):\n%s", err, diff)
			}
		})
	})
}

func TestEditingACloneLeavesTheOriginal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		original := drawRecord(t)
		before, _ := json.Marshal(original)
		clone := original.Clone()
		if diff := cmp.Diff(original, clone); diff != "" {
			t.Fatalf("(-original +clone):\n%s", diff)
		}
		clear(clone.Inbox.Commands)
		clear(clone.Inbox.Found)
		clear(clone.Services)
		clear(clone.Databases)
		clear(clone.Resources)
		clear(clone.History)
		clear(clone.Published.Checks)
		clear(clone.Published.Deployments)
		clear(clone.Published.Reactions)
		clear(clone.Published.Refusals)
		if after, _ := json.Marshal(original); string(after) != string(before) {
			t.Fatalf("the original changed from\n%s\nto\n%s", before, after)
		}
	})
}
