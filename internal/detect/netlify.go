package detect

import (
	"cmp"
	"strings"

	"github.com/BurntSushi/toml"
)

type netlifyBuild struct{ Base, Command, Publish string }

func readNetlify(repo *repository) *facts {
	f := &facts{source: repo.first(".", "netlify.toml")}
	if f.source == "" {
		return nil
	}
	var site struct {
		Build     netlifyBuild
		Context   map[string]netlifyBuild
		Redirects []struct {
			From, To string
			Status   int
		}
	}
	if !f.decode(repo, toml.Unmarshal, &site) {
		return f
	}
	preview := site.Context["deploy-preview"]
	f.dir = fromRoot(cmp.Or(preview.Base, site.Build.Base))
	publish := cmp.Or(preview.Publish, site.Build.Publish)
	if publish == "" {
		return f
	}
	f.kind = "a static site"
	f.static = &Static{
		Command: cmp.Or(preview.Command, site.Build.Command),
		Output:  strings.TrimPrefix(fromRoot(publish), f.dir+"/"),
	}
	others := 0
	for _, redirect := range site.Redirects {
		if redirect.From == "/*" && redirect.Status == 200 && (redirect.To == "/index.html" || redirect.To == "/") {
			f.static.SPA = true
		} else {
			others++
		}
	}
	if others > 0 {
		f.note(Dropped, "the redirects, which a static site does not have")
	}
	return f
}
