package access_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/previewbot/previewbot/internal/access"
)

// depguard keeps Google's SDKs out of every other package of the product.
func TestTableHasEveryCallAndNoOther(t *testing.T) {
	called := sdkCalls(t, "../gcp/...", "../ledger/firestore/...")
	listed := map[string]bool{}
	for _, need := range access.All() {
		listed[need.Method] = true
		if called[need.Method] == "" {
			t.Errorf("the table has %s, which nothing calls", need.Method)
		}
	}
	for method, where := range called {
		if !listed[method] {
			t.Errorf("%s: %s needs a row in table.go and, unless its feature is Operator, a grant in deploy/", where, method)
		}
	}
}

func TestAnalysisFindsEachFormOfCall(t *testing.T) {
	got := slices.Sorted(maps.Keys(sdkCalls(t, "./testdata/caller")))
	want := []string{
		"http.Client.Do", "logging.EntriesWriteCall.Do", "remote.Delete", "run.DeleteServiceOperation.Wait",
		"run.JobsClient.GetIamPolicy", "run.JobsClient.ListJobs", "run.JobsClient.RunJob",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("calls (-want +got):\n%s", diff)
	}
}

type listedPackage struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
	DepOnly                 bool
}

// sdkCalls returns the remote methods that packages use, each with one place.
func sdkCalls(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	fset, calls := token.NewFileSet(), map[string]string{}
	packages := list(t, patterns)
	config := types.Config{Importer: importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(packages[path].Export)
	})}
	for _, p := range packages {
		if p.DepOnly {
			continue
		}
		var files []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(fset, filepath.Join(p.Dir, name), nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
		}
		info := &types.Info{Uses: map[*ast.Ident]types.Object{}, Types: map[ast.Expr]types.TypeAndValue{}}
		if _, err := config.Check(p.ImportPath, fset, files, info); err != nil {
			t.Fatal(err)
		}
		byFile := typesByFile(fset, info)
		for ident, object := range info.Uses {
			if used, ok := object.(*types.Func); ok {
				for _, fn := range implementations(used, byFile) {
					at := fset.Position(ident.Pos())
					forDoctor := slices.Contains([]string{"inspect.go", "inspectstorage.go"}, filepath.Base(at.Filename))
					if isRemote(fn) || isHandMade(fn) && !forDoctor {
						calls[methodName(fn)] = at.String()
					}
				}
			}
		}
	}
	return calls
}

func list(t *testing.T, patterns []string) map[string]listedPackage {
	t.Helper()
	args := append([]string{"list", "-export", "-deps", "-json=ImportPath,Dir,Export,GoFiles,DepOnly"}, patterns...)
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	packages := map[string]listedPackage{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listedPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		packages[p.ImportPath] = p
	}
	return packages
}

// typesByFile returns the types of the names and expressions in each file.
func typesByFile(fset *token.FileSet, info *types.Info) map[*token.File][]types.Type {
	byFile := map[*token.File][]types.Type{}
	for expr, value := range info.Types {
		byFile[fset.File(expr.Pos())] = append(byFile[fset.File(expr.Pos())], value.Type)
	}
	for ident, object := range info.Uses {
		byFile[fset.File(ident.Pos())] = append(byFile[fset.File(ident.Pos())], object.Type())
	}
	return byFile
}

// implementations returns fn or, for an interface's method, that method of each
// type that fits the interface and shares a file with something of its type.
func implementations(fn *types.Func, byFile map[*token.File][]types.Type) []*types.Func {
	receiver := fn.Signature().Recv()
	if receiver == nil || !types.IsInterface(receiver.Type()) || !fn.Signature().Variadic() {
		return []*types.Func{fn}
	}
	var found []*types.Func
	for _, all := range byFile {
		mentionsReceiver := func(t types.Type) bool { return strings.Contains(t.String(), receiver.Type().String()) }
		if !slices.ContainsFunc(all, mentionsReceiver) {
			continue
		}
		for _, t := range all {
			if pointer, ok := t.(*types.Pointer); ok && types.AssignableTo(pointer, receiver.Type()) {
				method, _, _ := types.LookupFieldOrMethod(pointer, true, fn.Pkg(), fn.Name())
				found = append(found, method.(*types.Func))
			}
		}
	}
	return found
}

// Whatever sends a request ends in its library's options for one.
var callOptions = regexp.MustCompile(
	`^\[\].*/(gax-go/v2\.CallOption|googleapi\.CallOption|grpc\.CallOption|remote\.Option)$`)

func isRemote(fn *types.Func) bool {
	// A registry's Puller takes the options when it is made, and only its methods send requests.
	if strings.Contains(fn.FullName(), "/remote.Puller).") {
		return true
	}
	if !fn.Signature().Variadic() || strings.HasSuffix(fn.FullName(), "/remote.NewPuller") {
		return false
	}
	params := fn.Signature().Params()
	if !callOptions.MatchString(params.At(params.Len() - 1).Type().String()) {
		return false
	}
	return !strings.HasPrefix(fn.Pkg().Path(), "github.com/previewbot/") && fn.Pkg().Path() != "google.golang.org/grpc"
}

// isHandMade finds requests that use no SDK, and so have no method to look up.
// Only the doctor's file, gcp/inspect.go, makes them.
func isHandMade(fn *types.Func) bool {
	return fn.FullName() == "(*net/http.Client).Do" || strings.HasSuffix(fn.FullName(), "/internal/gcp.callJSON")
}

// methodName spells a method as [access.Need] does.
func methodName(fn *types.Func) string {
	name := fn.Pkg().Name()
	if rest, ok := strings.CutPrefix(fn.Pkg().Path(), "cloud.google.com/go/"); ok {
		name, _, _ = strings.Cut(rest, "/")
	}
	if receiver := fn.Signature().Recv(); receiver != nil {
		spelled := receiver.Type().String()
		name += spelled[strings.LastIndex(spelled, "."):]
	}
	return name + "." + fn.Name()
}
