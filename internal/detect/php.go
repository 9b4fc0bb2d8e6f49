package detect

import (
	"path"
	"regexp"
)

var laravelConnection = regexp.MustCompile(`'default'\s*=>\s*env\('DB_CONNECTION',\s*'(\w+)'`)

func readPHP(repo *repository, dir string) *facts {
	f := &facts{source: repo.first(dir, "composer.json", "index.php"), dir: dir}
	switch {
	case f.source == "":
		return nil
	case repo.isFile(path.Join(dir, "artisan")):
		f.addLaravel(repo)
	case repo.isFile(path.Join(dir, "public/index.php")):
		f.kind, f.start = "a PHP application", "php -S 0.0.0.0:$PORT -t public"
	case repo.isFile(path.Join(dir, "index.php")):
		f.kind = "a PHP application"
	}
	return f
}

func (f *facts) addLaravel(repo *repository) {
	f.kind, f.hasDefaults = "a Laravel application", true
	f.start = "php artisan serve --no-reload --host 0.0.0.0 --port $PORT"
	f.migrate = "php artisan migrate --force"
	// Laravel takes a key of exactly 32 bytes, and a generated secret is longer.
	f.prelude = `export APP_KEY=$(printf %.32s "$APP_KEY")`
	f.decideSecret("APP_KEY", Secret{Generate: true})
	f.decide("APP_URL", "${url}")
	f.decide("ASSET_URL", "${url}")
	f.decide("LOG_CHANNEL", "stderr")
	f.database = engineIn(submatch(laravelConnection, repo.code(path.Join(f.dir, "config/database.php"))))
	if repo.first(f.dir, "vite.config.js", "vite.config.ts", "webpack.mix.js") != "" {
		f.noteForBuildpacks("a Dockerfile that runs `npm run build`, if pages lack their scripts and styles")
	}
}
