package detect_test

import (
	"testing"

	"github.com/previewbot/previewbot/internal/detect"
)

const (
	database    = "databases: {main: {}}, "
	databaseURL = "DATABASE_URL: {database: main}"
	redis       = `redis: {image: "redis:8-alpine", port: 6379, cpu: "0.25", memory: 256Mi}`
	express     = `{"scripts": {"start": "node server.js"}, "dependencies": {"express": "5"}}`
)

// builtWith returns a package.json that has a build script and one dependency.
func builtWith(dependency, script string) string {
	return `{"name": "site", "scripts": {"build": "` + script + `"}, "dependencies": {"` + dependency + `": "1"}}`
}

func TestDockerfiles(t *testing.T) {
	run(t, []example{
		{name: "the last stage's port, through a variable and a parent",
			files: tree{"Dockerfile": "FROM a AS tools\nEXPOSE 1111\nFROM b AS base\nARG P=7000\nEXPOSE 443 ${P}/tcp\n" +
				"FROM base\nCOPY . .\n"},
			web: "build: {}, port: 7000", notes: []string{"found Dockerfile: port 7000"}},
		{name: "the command's port",
			files: tree{"Dockerfile": "FROM a\nCOPY . .\nEXPOSE 80\nCMD gunicorn -b 0.0.0.0:9000 shop\n"},
			web:   "build: {}, port: 9000"},
		{name: "a start script's port",
			files: tree{"Dockerfile": "FROM a\nCOPY . .\nCMD [\"./go.sh\"]\n", "go.sh": "pg_isready -p 5432\nx --port 81\n"},
			web:   "build: {}, port: 81"},
		{name: "the base image's port", files: tree{"Dockerfile": "FROM nginx:1\nCOPY . /srv\n"}, web: "build: {}, port: 80"},
		{name: "a development stage comes last",
			files: tree{"Dockerfile": "FROM a AS live\nCOPY . .\nCMD [\"serve\"]\nFROM live AS dev\n"},
			web:   "build: {target: live}"},
		{name: "a development file beside a production file",
			files: tree{"Dockerfile": "FROM a\nCOPY . .\nCMD npm run dev\n", "Dockerfile.prod": "FROM a\nCOPY . .\n"},
			web:   "build: {dockerfile: Dockerfile.prod}", notes: []string{"dropped Dockerfile: "}},
		{name: "only a development file",
			files: tree{"Dockerfile": "FROM a\nCOPY . .\nEXPOSE 3000\nCMD nodemon\n", "package.json": express},
			web:   "build: {}, port: 3000", notes: []string{"needed Dockerfile: a stage for deployment"}},
		{name: "nested, with the root as context",
			files: tree{"ops/Dockerfile": "FROM a\nCOPY package.json .\nCMD x\n", "package.json": express},
			web:   "build: {dockerfile: ops/Dockerfile}"},
		{name: "two nested",
			files: tree{"jobs/Dockerfile": "FROM a\nCOPY . .\n", "server/Dockerfile": "FROM a\nCOPY . .\n"},
			web:   "build: {context: server}", notes: []string{"another Dockerfile: jobs/Dockerfile"}},
		{name: "a port from Kubernetes",
			files: tree{"Dockerfile": "FROM a\nCOPY . .\n", "k8s/a.yaml": "- image: memcached:1\n  containerPort: 11211\n",
				"k8s/b.yaml": "- image: shop\n  ports:\n  - containerPort: 7070\n  - containerPort: 9090\n"},
			web: "build: {}, port: 7070", notes: []string{"found k8s/b.yaml: port 7070"}},
		{name: "an image that runs its own Procfile",
			files: tree{"Dockerfile": "FROM a\nCOPY . .\nCMD honcho start\n", "Procfile": "web: a\njobs: b\n"},
			web:   "build: {}"},
	})
}

func TestStaticSites(t *testing.T) {
	run(t, []example{
		{name: "HTML", files: tree{"public/index.html": "hi"}, web: "static: {output: public}"},
		{name: "Vite", files: tree{"package.json": builtWith("vite", "vite build"), "index.html": "", "yarn.lock": "",
			"vite.config.ts": "build: {outDir: 'www'}", ".env.example": "VITE_TITLE=Shop\nOTHER=1\n"},
			web: "static: {command: yarn run build, output: www, spa: true}, env: {VITE_TITLE: Shop}"},
		{name: "Astro", files: tree{"package.json": builtWith("astro", "astro build")},
			web: "static: {command: npm run build, output: dist}"},
		{name: "Next.js export",
			files: tree{"package.json": builtWith("next", "next build"), "next.config.js": "output: 'export'"},
			web:   "static: {command: npm run build, output: out}"},
		{name: "Docusaurus in a folder", files: tree{"website/package.json": builtWith("@docusaurus/core", "x")},
			web: "static: {context: website, command: npm run build, output: build}"},
		{name: "a package of a workspace",
			files: tree{"pnpm-workspace.yaml": "packages: [apps/*]", "apps/www/package.json": builtWith("astro", "x")},
			web:   "static: {command: pnpm --filter site... run build, output: apps/www/dist}"},
		{name: "Hugo", files: tree{"hugo.toml": "publishDir = 'out'\n", "go.mod": "module site\n"},
			web: `static: {image: "ghcr.io/gohugoio/hugo:latest", command: hugo --baseURL /, output: out}`},
		{name: "Jekyll", files: tree{"_config.yml": "title: x\n", "Gemfile": "gem 'jekyll'\n"},
			web: `static: {image: "ruby:3.3", output: _site,
				command: "bundle install && bundle exec jekyll build --baseurl ''"}`},
		{name: "MkDocs", files: tree{"mkdocs.yml": "theme: material\n", "pyproject.toml": "[project]\n"},
			web: `static: {image: "python:3.13", command: pip install mkdocs-material && mkdocs build, output: site}`},
		{name: "Netlify", files: tree{"netlify.toml": "[build]\nbase = 'ui'\ncommand = 'make ${X}'\npublish = 'out'\n" +
			"[[redirects]]\nfrom = '/*'\nto = '/index.html'\nstatus = 200\n"},
			web: `static: {context: ui, command: "make $${X}", output: out, spa: true}`},
		{name: "Netlify does not make Next.js static",
			files: tree{"netlify.toml": "[build]\npublish = '.next'\n", "package.json": builtWith("next", "next build")},
			web:   "build: {}, command: npx next start"},
		{name: "Netlify beside a server's image", files: tree{"netlify.toml": "[build]\nbase = 'docs'\npublish = 'out'\n",
			"package.json": express, "Dockerfile": "FROM a\nCOPY . .\nCMD x\n"},
			web: "build: {}", notes: []string{"alternative netlify.toml"}},
	})
}

func TestNodeServers(t *testing.T) {
	run(t, []example{
		{name: "a fixed port", files: tree{"package.json": express, "server.js": "app.listen(4000)"},
			web: "build: {}, port: 4000"},
		{name: "$PORT", files: tree{"package.json": express, "server.js": "app.listen(process.env.PORT || 4000)"},
			web: "build: {}"},
		{name: "Nuxt", files: tree{"package.json": builtWith("nuxt", "nuxt build")},
			web: "build: {}, command: node .output/server/index.mjs"},
		{name: "SvelteKit", files: tree{"package.json": builtWith("@sveltejs/kit", "vite build")},
			web: `build: {}, command: node build, env: {ORIGIN: "${url}"}`, notes: []string{"adapter-node"}},
		{name: "a package of a workspace", files: tree{"package.json": `{"workspaces": ["apps/*"]}`,
			"apps/web/package.json": express, "apps/admin/package.json": express},
			web: "build: {}, command: cd apps/web && npm start", notes: []string{"alternative apps/admin/package.json"}},
		{name: "an old version", files: tree{"package.json": `{"engines": {"node": "18.x"}, "scripts": {"start": "x"}}`},
			web: "build: {}", notes: []string{"the default builder lacks 18"}},
		{name: "Prisma and a sample file", files: tree{"package.json": express, "prisma/migrations/1.sql": "",
			"prisma/schema.prisma": "datasource db {\n provider = \"postgresql\"\n url = env(\"SHOP_DB_URL\")\n}\n",
			".env.example": "export TITLE=\"My shop\" # shown\nCOLOR=red # or blue\nNODE_ENV=development\nPORT=3000\n" +
				"APP_URL=http://localhost:3000\nJWT_SECRET=\nPAY_SECRET=\nAPI=http://localhost:9\nTOKEN_EXPIRES_IN=15m\n"},
			web: `build: {}, env: {TITLE: My shop, COLOR: red, APP_URL: "${url}", TOKEN_EXPIRES_IN: 15m},
				secrets: {JWT_SECRET: {generate: true}, SHOP_DB_URL: {database: main}}`,
			rest:  database + "hooks: {migrate: {command: npx --yes prisma migrate deploy}}",
			notes: []string{"needed .env.example: values for PAY_SECRET\n", "the sample values of API\n"}},
		{name: "MongoDB", files: tree{"package.json": express, ".env.sample": "STORE=mongodb://localhost/shop\n"},
			web: `build: {}, max_instances: 1, env: {STORE: "mongodb://127.0.0.1:27017/app"},
				sidecars: {mongo: {image: "mongo:8", port: 27017, memory: 1Gi}}`},
	})
}

func TestOtherLanguages(t *testing.T) {
	django := tree{"requirements.txt": "Django\ngunicorn\npsycopg[binary]\n",
		"manage.py": `setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")`,
		"shop/settings.py": "KEY = os.environ['SECRET_KEY']\nALLOWED_HOSTS = env.list('ALLOWED_HOSTS')\n" +
			"DB = env('DATABASE_URL')\nA = os.environ['REGION']\nB = os.getenv('OPTIONAL')\n"}
	run(t, []example{
		{name: "Django", files: django,
			web: `build: {args: {GOOGLE_ENTRYPOINT: "gunicorn --bind :$PORT shop.wsgi"}}, env: {ALLOWED_HOSTS: "${host}"},
				secrets: {SECRET_KEY: {generate: true}, ` + databaseURL + "}",
			rest:  database + "hooks: {migrate: {command: python manage.py migrate --noinput}}",
			notes: []string{"values for REGION\n"}},
		{name: "Django with a sidecar", files: django, options: detect.Options{PostgresSidecar: true},
			web: `build: {args: {GOOGLE_ENTRYPOINT: "python manage.py migrate --noinput && gunicorn --bind :$PORT shop.wsgi"}},
				env: {ALLOWED_HOSTS: "${host}", DATABASE_URL: "postgresql://postgres@127.0.0.1:5432/app?sslmode=disable"},
				secrets: {SECRET_KEY: {generate: true}}, max_instances: 1, sidecars: {postgres: {image: "postgres:17-alpine",
				port: 5432, memory: 512Mi, env: {POSTGRES_DB: app, POSTGRES_HOST_AUTH_METHOD: trust}}}`},
		{name: "Flask", files: tree{"requirements.txt": "flask\n", "app.py": "site = Flask(__name__)\n"},
			web: `build: {args: {GOOGLE_ENTRYPOINT: "flask --app app:site run --host 0.0.0.0 --port $PORT"}}`},
		{name: "FastAPI", files: tree{"pyproject.toml": "fastapi[standard]", "shop/main.py": "app = FastAPI()\n"},
			web: `build: {args: {GOOGLE_ENTRYPOINT: "uvicorn shop.main:app --host 0.0.0.0 --port $PORT"}}`},
		{name: "Rails", files: tree{"Gemfile": "gem 'rails'\ngem 'sidekiq'\n", "config.ru": "", "config/application.rb": "",
			"config/database.yml": "adapter: postgresql\n", "Procfile": "web: puma\n"},
			web: `build: {}, memory: 1Gi, max_instances: 1, workers: {sidekiq: {command: bundle exec sidekiq}},
				env: {RAILS_ENV: production, RAILS_LOG_TO_STDOUT: "1", RAILS_SERVE_STATIC_FILES: "1",
				REDIS_URL: "redis://127.0.0.1:6379"}, secrets: {SECRET_KEY_BASE: {generate: true}, ` + databaseURL +
				"}, sidecars: {" + redis + "}",
			rest: database + `hooks: {migrate: {command: "bundle exec rails db:prepare"}}`},
		{name: "Laravel", files: tree{"composer.json": "{}", "artisan": "", ".env.example": "DB_CONNECTION=sqlite\nA=b\n"},
			web: `build: {}, max_instances: 1, secrets: {APP_KEY: {generate: true}},
				env: {APP_URL: "${url}", ASSET_URL: "${url}", DB_CONNECTION: sqlite, LOG_CHANNEL: stderr},
				command: 'export APP_KEY=$(printf %.32s "$APP_KEY") && php artisan migrate --force &&
				php artisan serve --no-reload --host 0.0.0.0 --port $PORT'`},
		{name: "Spring", files: tree{"pom.xml": "spring-boot postgresql",
			"src/main/resources/application.yml": "server:\n  address: x\n  port: 9090\n"},
			web: "build: {}, port: 9090, memory: 1Gi"},
		{name: "Go", files: tree{"go.mod": "module x\n", "cmd/admin/main.go": "package main\n",
			"cmd/shop/main.go": "package main\nimport \"net/http\"\nvar at = \":3333\"\n"},
			web: "build: {args: {GOOGLE_BUILDABLE: ./cmd/shop}}, port: 3333"},
		{name: "Phoenix", files: tree{"mix.exs": "{:phoenix, 1}", "config/runtime.exs": `System.fetch_env!("TEAM")`},
			web:   `build: {}, env: {PHX_HOST: "${host}", PHX_SERVER: "true"}, secrets: {SECRET_KEY_BASE: {generate: true}}`,
			notes: []string{"do not build Elixir", "values for TEAM"}},
		{name: ".NET", files: tree{"src/Shop/Shop.csproj": `<Project Sdk="Microsoft.NET.Sdk.Web">`},
			web: `build: {args: {GOOGLE_BUILDABLE: src/Shop/Shop.csproj}},
				env: {ASPNETCORE_FORWARDEDHEADERS_ENABLED: "true"}`},
	})
}

func TestOtherPlatforms(t *testing.T) {
	run(t, []example{
		{name: "Heroku", files: tree{"Procfile": "web: ./serve\nclock: ./tick\nrelease: ./migrate\n",
			"app.json": `{"addons": [{"plan": "heroku-postgresql"}], "env": {"A": "b", "SEED": {"generator": "secret"},
				"MUST": {}, "MAY": {"required": false}}}`},
			web: "build: {}, env: {A: b}, workers: {clock: {command: ./tick}}, secrets: {SEED: {generate: true}, " +
				databaseURL + "}",
			rest: database + "hooks: {migrate: {command: ./migrate}}", notes: []string{"values for MUST\n"}},
		{name: "Render", files: tree{"render.yaml": `services:
- {type: web, rootDir: api, startCommand: ./serve, envVars: [{key: H, fromDatabase: {property: host}}, {fromGroup: g}]}
- {type: cron, name: nightly}
envVarGroups: [{name: g, envVars: [{key: COUNT, value: 3}]}]
`},
			web:  `build: {context: api}, command: ./serve, env: {COUNT: "3"}, secrets: {H: {database: main, part: host}}`,
			rest: database, notes: []string{"dropped render.yaml: the cron service nightly"}},
		{name: "Fly", files: tree{"ops/live": "FROM a\nEXPOSE 1\n", "fly.toml": "[build]\ndockerfile = '/ops/live'\n" +
			"[env]\nSIZE = 2\n[processes]\napp = 'serve'\njobs = 'work'\n[http_service]\ninternal_port = 4000\n"},
			web: `build: {dockerfile: ops/live}, port: 4000, command: serve, env: {SIZE: "2"},
				workers: {jobs: {command: work}}`},
		{name: "Compose gains the framework's key", files: tree{"Dockerfile": "FROM a\nCOPY . .\nCMD x\n",
			"compose.yaml": "services:\n  web:\n    build: .\n    ports: ['4000:4000']\n", "mix.exs": "{:phoenix, 1}"},
			web: `build: {}, port: 4000, env: {PHX_HOST: "${host}", PHX_SERVER: "true"},
				secrets: {SECRET_KEY_BASE: {generate: true}}`},
	})
}
