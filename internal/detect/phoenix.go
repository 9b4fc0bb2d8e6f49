package detect

import (
	"path"
	"strings"
)

func readPhoenix(repo *repository, dir string) *facts {
	f := &facts{source: repo.first(dir, "mix.exs"), dir: dir, kind: "a Phoenix application", needsNoPort: true}
	text := repo.code(f.source)
	if !strings.Contains(text, ":phoenix,") {
		return nil
	}
	f.database = engineIn(text)
	f.decideSecret("SECRET_KEY_BASE", Secret{Generate: true})
	f.decide("PHX_HOST", "${host}")
	f.decide("PHX_SERVER", "true")
	f.addVariablesIn(repo.code(path.Join(dir, "config/runtime.exs")))
	if repo.isFile(path.Join(dir, "rel/overlays/bin/migrate")) {
		f.migrate = "/app/bin/migrate"
	}
	f.noteForBuildpacks("a Dockerfile, because buildpacks do not build Elixir; `mix phx.gen.release --docker` writes one")
	return f
}
