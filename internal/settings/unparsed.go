package settings

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Unparsed holds the settings that could not be parsed. It maps each variable to a description of a
// valid value.
type Unparsed map[string]string

// DeferParseErrors makes the command-line parser record a setting that it cannot parse, and continue.
// Load then reports that setting together with the other mistakes. Without this option, the parser
// would stop at the first such setting, even for a command that does not use it.
func DeferParseErrors() kong.Option {
	const duration, whole = "a duration with a unit, such as 90s or 5m", "a whole number"
	forms := map[string]string{
		"BOT_GITHUB_APP_ID":            "the numeric App ID on the App's settings page",
		"BOT_LOG_LEVEL":                "debug, info, warn or error",
		"BOT_SWEEP_INTERVAL":           duration,
		"BOT_LEASE":                    duration,
		"BOT_RUN_WRITES_PER_MINUTE":    whole,
		"BOT_GITHUB_WRITES_PER_MINUTE": whole,
	}
	unparsed := Unparsed{}
	wrap := func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok && len(flag.Envs) == 1 && forms[flag.Envs[0]] != "" {
			variable, strict := flag.Envs[0], flag.Mapper
			flag.Mapper = kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
				if strict.Decode(ctx, target) != nil {
					unparsed[variable] = forms[variable]
				}
				return nil
			})
		}
		return next(nil)
	}
	return kong.PostBuild(func(k *kong.Kong) error {
		if err := kong.Bind(unparsed).Apply(k); err != nil {
			return err
		}
		return kong.Visit(k.Model, wrap)
	})
}

// AfterApply is called by the command-line parser. It receives the settings that DeferParseErrors
// recorded.
func (b *Bot) AfterApply(unparsed Unparsed) error {
	b.unparsed = unparsed
	return nil
}

// mergeInto returns found with one mistake for each unparsed setting. It drops the other mistakes
// about those settings, because they describe the zero value and not what the operator typed.
func (u Unparsed) mergeInto(found mistakes) (m mistakes) {
	for _, variable := range slices.Sorted(maps.Keys(u)) {
		m.add(variable, "must be %s", u[variable])
	}
	for _, mistake := range found {
		if variable, _, _ := strings.Cut(mistake.Error(), " "); u[variable] == "" {
			m = append(m, mistake)
		}
	}
	return m
}
