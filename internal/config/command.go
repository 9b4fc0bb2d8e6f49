package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/previewbot/previewbot/internal/spec"
)

// The variables that stand for a container's port in `command` and `args`. The renderer fills them in
// itself, because the image may have no shell, and only one container of an instance is given PORT.
const (
	portVariable = "PORT"
	// optionalPortVariable is $PORT in a list. It stays as typed in a container that has no port.
	optionalPortVariable = "$PORT"
)

const (
	blanks = " \t\n"
	// shellCharacters have a meaning to a shell when they are outside quotes.
	shellCharacters = "|&;<>()$`\\*?[]{}#~!\n"
)

var (
	// barePort also matches $$, so that $$PORT is not taken for the port.
	barePort    = regexp.MustCompile(`\$\$|\$PORT\b`)
	leadingPort = regexp.MustCompile(`^\$(PORT\b|\{PORT\}|\(PORT\))`)
	// shellStart matches a line that starts with an assignment, or with a word that only a shell can run.
	shellStart = regexp.MustCompile(
		`^(\w+=|(\.|:|cd|command|eval|exec|exit|export|set|source|trap|ulimit|umask|unset)\s)`)
)

// arguments reads `args`, or a `command` that is a list or one word.
func arguments() valueType[[]template] {
	list := listOf(argument())
	return valueType[[]template]{list.shape, func(d *decoder, f field) ([]template, bool) {
		if isLine(f.node) {
			d.add(f.at(), "%s is not split by a shell; write a list with one item for each word, such as [run, start]", f.name)
			return nil, false
		}
		if !d.withinMaxArgs(f, len(f.node.Content)) {
			return nil, false
		}
		return list.decode(d, f)
	}}
}

func isLine(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && strings.ContainsAny(n.Value, blanks)
}

func (d *decoder) withinMaxArgs(f field, count int) bool {
	if count > maxArgs {
		d.add(f.at(), "%s has more than Cloud Run's limit of %d items; remove some", f.name, maxArgs)
	}
	return count <= maxArgs
}

// argument reads one item of `command` or `args`. An item with a space in it is taken for a script, as
// in [sh, -c, "serve $PORT"], so its $PORT is left to the program that runs the script.
func argument() valueType[template] {
	plain := freeText()
	return valueType[template]{plain.shape, func(d *decoder, f field) (template, bool) {
		if !strings.Contains(f.node.Value, portVariable) {
			return plain.decode(d, f)
		}
		parts, ok := d.freeParts(f)
		t, isScript := template{at: f.at()}, isLine(f.node)
		for _, p := range parts {
			if p.variable || isScript {
				ok = (p.text == portVariable || d.checkPart(f, p)) && ok
				t.parts = append(t.parts, p)
			} else {
				t.parts = append(t.parts, markPorts(p.text)...)
			}
		}
		return t, ok
	}}
}

func markPorts(text string) (parts []part) {
	start := 0
	for _, match := range barePort.FindAllStringIndex(text, -1) {
		if text[match[0]:match[1]] == optionalPortVariable {
			parts = append(parts, part{text: text[start:match[0]]}, part{optionalPortVariable, true})
			start = match[1]
		}
	}
	return append(parts, part{text: text[start:]})
}

// commandValue reads `command`. A line is split into words if that needs no shell, because some images
// have none. Any other line is given to /bin/sh.
func commandValue() valueType[[]template] {
	list, script := arguments(), shellScript()
	return valueType[[]template]{list.shape, func(d *decoder, f field) ([]template, bool) {
		if strings.ContainsRune(f.node.Value, '\u00a0') {
			d.add(f.at(), "%s has a no-break space (U+00A0), which does not separate words; type a plain space", f.name)
			return nil, false
		}
		if !isLine(f.node) {
			return list.decode(d, f)
		}
		line, ok := script.decode(d, f)
		if !ok {
			return nil, false
		}
		if words, plain := splitWords(line); plain {
			return words, d.withinMaxArgs(f, len(words))
		}
		word := func(text string) template { return template{at: line.at, parts: []part{{text: text}}} }
		return []template{word("/bin/sh"), word("-c"), line}, true
	}}
}

// shellScript reads a command line. A ${NAME} in capitals is left to the shell.
func shellScript() valueType[template] {
	return valueType[template]{shape{form: formText}, func(d *decoder, f field) (template, bool) {
		if f.node.Kind == yaml.ScalarNode {
			trimmed := *f.node
			trimmed.Value = strings.TrimSpace(trimmed.Value)
			if trimmed.Value == "" || isNull(f.node) {
				d.add(f.at(), "%s has no value; give it one or remove it", f.name)
				return template{}, false
			}
			f.node = &trimmed
		}
		parts, ok := d.freeParts(f)
		for i, p := range parts {
			if p.variable && isShellVariable(p.text) {
				parts[i] = part{text: "${" + p.text + "}"}
			}
			ok = d.checkPart(f, parts[i]) && ok
		}
		return template{at: f.at(), parts: parts, shell: true}, ok
	}}
}

// isShellVariable reports whether the text between ${ and } is meant for a shell. ${SHA} is not: it is
// more likely a misspelling, which a shell would replace with nothing.
func isShellVariable(text string) bool {
	if text == "" || strings.Contains(text, "${") || slices.Contains(variableNames(), strings.ToLower(text)) {
		return false
	}
	return strings.Contains(upperCase+"_", text[:1])
}

// splitWords splits a line as a shell would. It understands only quotes and $PORT, and reports false for
// a line with any other shell syntax. A variable's value never splits a word.
func splitWords(line template) (words []template, plain bool) {
	if first := line.parts[0]; !first.variable && shellStart.MatchString(first.text) {
		return nil, false
	}
	s := wordSplitter{at: line.at}
	for _, p := range line.parts {
		if p.variable {
			s.add(p)
			continue
		}
		for text := p.text; text != ""; {
			used := s.scan(text)
			if used == 0 {
				return nil, false
			}
			text = text[used:]
		}
	}
	return s.words, s.quote == 0
}

type wordSplitter struct {
	at     position
	words  []template
	inWord bool
	// quote is the quotation mark that is open, or 0.
	quote byte
}

func (s *wordSplitter) add(p part) {
	if !s.inWord {
		s.words, s.inWord = append(s.words, template{at: s.at}), true
	}
	word := &s.words[len(s.words)-1]
	word.parts = append(word.parts, p)
}

// scan reads the start of text. It returns the number of bytes that it used, or 0 if they need a shell.
func (s *wordSplitter) scan(text string) int {
	special := shellCharacters + blanks + `'"`
	switch s.quote {
	case '\'':
		special = "'"
	case '"':
		special = "\"$`\\"
	}
	length := strings.IndexAny(text, special)
	if length < 0 {
		length = len(text)
	}
	switch c := text[0]; {
	case length > 0:
		s.add(part{text: text[:length]})
		return length
	case c == s.quote:
		s.quote = 0
	case c == '\'' || c == '"':
		s.quote = c
		s.add(part{}) // Empty quotes are a word too.
	case c == ' ' || c == '\t':
		s.inWord = false
	default:
		s.add(part{portVariable, true})
		return len(leadingPort.FindString(text))
	}
	return 1
}

// runsInShell reports whether `command` is a line that is given to a shell.
func (s *processSettings) runsInShell() bool {
	return slices.ContainsFunc(s.command.value, func(t template) bool { return t.shell })
}

// checkArgsReach refuses args that would follow a shell's script, since the program would never see them.
// owner is s itself, or the service whose command s runs when it has none.
func checkArgsReach(d *decoder, s, owner *processSettings) {
	inherits := len(s.command.value) == 0 && !s.command.invalid()
	switch {
	case len(s.args.value) == 0:
	case s.runsInShell():
		d.add(s.args.at, "args would not reach a command that a shell runs; write them in command")
	case inherits && owner.runsInShell():
		d.add(s.args.at, "args would not reach the service's command, which a shell runs; write a whole command here")
	}
}

// containerPort is what $PORT means in one container.
type containerPort struct {
	// number is empty if the port is not known.
	number string
	// inEnv says that the container has a PORT variable.
	inEnv bool
}

// portOf returns the PORT in a container's env, or else port, which may be 0.
func portOf(env []spec.EnvVar, port int32) containerPort {
	if i := slices.IndexFunc(env, func(v spec.EnvVar) bool { return v.Name == portVariable }); i >= 0 {
		return containerPort{env[i].Value, true}
	}
	if port == 0 {
		return containerPort{}
	}
	return containerPort{number: strconv.Itoa(int(port))}
}

// words renders `command` or `args`.
func (r *renderer) words(templates []template, port containerPort) (words []string) {
	vars := r.vars
	vars.port = port.number
	for _, t := range templates {
		if t.shell {
			words = append(words, r.script(t, port))
			continue
		}
		if port.number == "" && t.uses(portVariable) {
			r.add(t.at, "$PORT has no value in this container; set PORT in its env, or write the number")
		}
		word, _ := r.fill(t, &vars)
		words = append(words, word)
	}
	return words
}

// script renders a line for a shell.
func (r *renderer) script(t template, port containerPort) string {
	namesPort := func(p part) bool {
		return strings.Contains(p.text, "$PORT") || strings.Contains(p.text, "${PORT")
	}
	if !port.inEnv && port.number != "" && slices.ContainsFunc(t.parts, namesPort) {
		t.parts = slices.Concat([]part{{text: "export PORT=" + port.number + "; "}}, t.parts)
	}
	// A fork's author chooses the branch's name but not the config, so the name must not become code.
	vars := r.vars
	vars.branch = strings.Map(shellSafe, vars.branch)
	text, _ := r.fill(t, &vars)
	return text
}

func shellSafe(r rune) rune {
	if r >= utf8.RuneSelf || consistsOf(string(r), 1, upperCase+"_.-/+@") {
		return r
	}
	return '-'
}
