package config

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

const schemaPath = "../../preview.schema.json"

var update = flag.Bool("update", false, "rewrite preview.schema.json")

// schema is the part of JSON Schema, draft 7, that shapes need.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *int32             `json:"minimum,omitempty"`
	Maximum     int32              `json:"maximum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	MaxItems    int32              `json:"maxItems,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterned   map[string]bool    `json:"patternProperties,omitempty"`
	// Additional is false or a schema.
	Additional    any                `json:"additionalProperties,omitempty"`
	MinProperties int32              `json:"minProperties,omitempty"`
	MaxProperties int32              `json:"maxProperties,omitempty"`
	AllOf         []*schema          `json:"allOf,omitempty"`
	AnyOf         []*schema          `json:"anyOf,omitempty"`
	OneOf         []*schema          `json:"oneOf,omitempty"`
	Definitions   map[string]*schema `json:"definitions,omitempty"`
}

// definitions holds one schema for each table.
type definitions map[string]*schema

// of returns the schema of a shape. It allows what the decoder allows: a number in quotes, a single
// item in place of a list, and no value in place of an empty mapping.
func (defs definitions) of(s shape) *schema {
	switch s.form {
	case formInteger:
		return &schema{Type: []string{"integer", "string"}, Pattern: "^[0-9]+$", Minimum: &s.min, Maximum: s.max}
	case formBoolean:
		return &schema{
			Type:    []string{"boolean", "string"},
			Pattern: "^(true|True|false|False|[Yy]es|[Nn]o|[Oo]n|[Oo]ff|TRUE|FALSE|YES|NO|ON|OFF)$",
		}
	case formList:
		item := defs.of(*s.item)
		return &schema{AnyOf: []*schema{{Type: []string{"array"}, Items: item, MaxItems: s.max}, item}}
	case formMap:
		out := &schema{Type: []string{"object"}, Additional: defs.of(*s.item), MinProperties: s.min, MaxProperties: s.max}
		if s.min == 0 {
			out.Type = append(out.Type, "null")
		}
		return out
	case formObject:
		name := strings.TrimPrefix(s.scope, "a ")
		defs[name] = defs.object(s)
		// Draft 7 ignores a description that stands beside $ref.
		return &schema{AllOf: []*schema{{Ref: "#/definitions/" + name}}}
	default:
		if s.choices != nil {
			return &schema{Enum: s.choices}
		}
		return &schema{Type: []string{"string", "number", "boolean", "null"}}
	}
}

func (defs definitions) object(s shape) *schema {
	out := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Additional: false}
	for _, key := range s.keys {
		out.Properties[key.name] = defs.of(key.shape)
		out.Properties[key.name].Description = key.doc
	}
	switch s.scope {
	case scopeFile:
		out.Required, out.Patterned = []string{"services"}, map[string]bool{"^x-": true}
	case scopeService:
		out.OneOf = []*schema{{Required: []string{"image"}}, {Required: []string{"build"}}, {Required: []string{"static"}}}
	case scopeSidecar:
		out.OneOf = []*schema{{Required: []string{"image"}}, {Required: []string{"build"}}}
	case "a secret":
		out.AnyOf = []*schema{{Required: []string{"database"}}, {Required: []string{"generate"}}}
	default:
		out.Type = append(out.Type, "null")
	}
	if s.short {
		out.Type = append(out.Type, "string", "number", "boolean")
	}
	return out
}

func TestSchemaIsCurrent(t *testing.T) {
	defs := definitions{}
	root := defs.object(object(fileTable()).shape)
	root.Dialect = "http://json-schema.org/draft-07/schema#"
	root.Title = "Previewbot's preview.yaml"
	root.Definitions = defs
	want, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	want = append(want, '\n')
	if *update {
		if err := os.WriteFile(schemaPath, want, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if readFile(t, schemaPath) != string(want) {
		t.Error("preview.schema.json is stale; run go test ./internal/config -run TestSchemaIsCurrent -update")
	}
}

func exampleConfigs(t *testing.T) []string {
	t.Helper()
	paths, _ := filepath.Glob("../../examples/*/.github/preview.yaml")
	if len(paths) < 3 {
		t.Fatalf("found only the examples %q", paths)
	}
	return paths
}

func TestSchemaAgreesWithParse(t *testing.T) {
	published, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	check := func(valid bool, texts ...string) {
		for _, text := range texts {
			var value any
			if err := yaml.Load([]byte(text), &value); err != nil {
				t.Fatal(err)
			}
			_, parsed := Parse("preview.yaml", []byte(text))
			if validated := published.Validate(value); (validated == nil) != valid || (parsed == nil) != valid {
				t.Errorf("want valid = %t for\n%s\nschema: %v\nParse: %v", valid, text, validated, parsed)
			}
		}
	}
	for _, path := range exampleConfigs(t) {
		check(true, readFile(t, path))
	}
	check(true, yamlExamples(t, configPage)...)
	check(true, readFile(t, "testdata/preview.yaml"), configWithBuild(""), configWithBuild("{}"),
		serviceWith(`port: "80"`, "cpu_idle: yes", "command: run", "env:"))
	check(true, serviceWith("secrets: {A: db-password, B: 2024, C: {generate: true}}"),
		withDatabase("secrets: {A: {database: main}, B: {database: main, part: host}}"),
		oneService+"databases: {a: {from: shop}, b: {}, c: null}", oneService+"hooks: {seed: {command: a}}")
	check(true, staticWith("public", ""), staticWith("", ""), serviceWith("sidecars: {a: {build: a}}"))
	check(false, staticWith("a", "build: ."), serviceWith("sidecars: {a: {build: a, image: a1}}"),
		serviceWith("workers: {w: {command: a, port: 1}}"), serviceWith("files: [a]"))
	check(false, serviceWith("secrets: {A: {}}"), serviceWith("secrets: {A: {generat: true}}"),
		serviceWith("secrets: {A: [a]}"), withDatabase("secrets: {A: {database: main, part: url}}"),
		serviceWith("secret_files: {/a/b: {generate: true}}"), configWithBuild("{secrets: {A: {generate: true}}}"),
		oneService+"databases: {main: {form: shop}}", oneService+"databases: {main: shop}",
		oneService+"databases:"+repeat(6, "\n  db%d:"))
	check(false, serviceWith("memroy: 1Gi"), serviceWith("sidecars: {db: {image: redis, prot: 1}}"),
		configWithBuild("{contxt: web}"),
		oneService+"hooks: {migrat: {command: a}}", oneService+"tll: 1d", serviceWith("access: everyone"),
		serviceWith("port: 70000"), serviceWith("cpu_idle: maybe"),
		serviceWith("build: ."), serviceWith("sidecars: {db: {}}"), serviceWith("env: [A=b]"), "services: {web: {}}",
		"services: {}", "ttl: 1d")
}
