package detect

import (
	"path"
	"strings"
)

func readDotNet(repo *repository, dir string) *facts {
	projects := repo.findUnder(dir, func(name string) bool {
		return path.Ext(name) == ".csproj" || path.Ext(name) == ".fsproj"
	})
	for _, name := range projects[:min(len(projects), 50)] {
		text := repo.text(name)
		if !strings.Contains(text, "Microsoft.NET.Sdk.Web") {
			continue
		}
		f := &facts{source: name, dir: dir, kind: "an ASP.NET Core application", needsNoPort: true}
		if path.Dir(name) != dir {
			f.buildArgs = map[string]string{"GOOGLE_BUILDABLE": literal(relativeTo(dir, name))}
		}
		f.decide("ASPNETCORE_FORWARDEDHEADERS_ENABLED", "true")
		if database := engineIn(text); database == sqliteEngine {
			f.database = database
		} else if database != "" {
			f.note(Needed, "a %s database, and its connection string in .NET's own format", database)
		}
		return f
	}
	return nil
}
