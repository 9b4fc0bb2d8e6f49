package detect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	settingsModule = regexp.MustCompile(`DJANGO_SETTINGS_MODULE["'],\s*["']([\w.]+)`)
	djangoEngine   = regexp.MustCompile(`["']ENGINE["']\s*:[^\n]*?backends\.(\w+)`)
	fixedHosts     = regexp.MustCompile(`(?m)^ALLOWED_HOSTS[^=\n]*=\s*\[[^\]*(]*\]`)
	webObject      = regexp.MustCompile(`(?m)^(\w+)(?:\s*:\s*\w+)?\s*=\s*(?:\w+\.)?(FastAPI|Starlette|Litestar|Flask)\(`)
	appFactory     = regexp.MustCompile(`(?m)^def (create_app|make_app)\(`)
	pythonEntries  = []string{
		"main.py", "app.py", "wsgi.py", "asgi.py", "server.py", "api.py", "application.py", "__init__.py", "run.py",
		"streamlit_app.py", "hello.py",
	}
)

func readPython(repo *repository, dir string) *facts {
	f := &facts{source: repo.first(dir, "requirements.txt", "pyproject.toml", "Pipfile"), dir: dir, startAtBuild: true}
	if f.source == "" {
		return nil
	}
	manifests := []string{"requirements.txt", "pyproject.toml", "Pipfile", "requirements/base.txt",
		"requirements/production.txt"}
	for i, name := range manifests {
		manifests[i] = path.Join(dir, name)
	}
	text := repo.code(manifests...)
	packages := wordsOf(text)
	f.database = engineIn(text)
	f.redis = slices.Contains(packages, "redis")
	manage := repo.findUnder(dir, func(name string) bool {
		return path.Base(name) == "manage.py" && strings.Count(name, "/") <= 1
	})
	if len(manage) > 0 && slices.Contains(packages, "django") {
		f.addDjango(repo, manage[0], packages)
	} else {
		f.addPythonServer(repo, packages)
	}
	return f
}

func (f *facts) addDjango(repo *repository, manage string, packages []string) {
	home, prefix := path.Dir(manage), ""
	if home != f.dir {
		prefix = "cd " + shellWord(relativeTo(f.dir, home)) + " && "
	}
	project, _, _ := strings.Cut(submatch(settingsModule, repo.text(manage)), ".")
	settings := repo.code(repo.findUnder(home, func(name string) bool {
		return strings.Contains(name, "settings") && path.Ext(name) == ".py" && !isDevelopmentName(name)
	})...)
	f.kind, f.migrate = "a Django application", prefix+"python manage.py migrate --noinput"
	f.start = prefix + "python manage.py runserver --noreload --insecure 0.0.0.0:$PORT"
	if slices.Contains(packages, "gunicorn") && project != "" {
		f.start = prefix + "gunicorn --bind :$PORT " + project + ".wsgi"
		if slices.Contains(packages, "whitenoise") {
			f.start = prefix + "python manage.py collectstatic --noinput && " + strings.TrimPrefix(f.start, prefix)
		}
	}
	readsURL := strings.Contains(settings, "DATABASE_URL") || strings.Contains(settings, "dj_database_url") ||
		strings.Contains(settings, "env.db")
	if !readsURL || f.database == "" {
		f.database = cmp.Or(engineIn(submatch(djangoEngine, settings)), f.database)
	}
	if project != "" && repo.isFile(path.Join(home, project, "celery.py")) {
		f.addWorker("celery", prefix+"celery -A "+project+" worker --concurrency 1")
	}
	f.addVariablesIn(settings)
	if fixedHosts.MatchString(settings) && !strings.Contains(settings, ".run.app") {
		f.note(Needed, `".run.app" in ALLOWED_HOSTS in Django's settings, which refuse a preview's host now`)
	}
}

func (f *facts) addPythonServer(repo *repository, packages []string) {
	entries := repo.findUnder(f.dir, func(name string) bool {
		return slices.Contains(pythonEntries, path.Base(name)) && strings.Count(name, "/") <= 2
	})
	if !containsAny(packages, "flask", "fastapi", "starlette", "litestar", "streamlit") {
		return
	}
	for _, name := range entries[:min(len(entries), 40)] {
		code, file := repo.code(name), relativeTo(f.dir, name)
		module := strings.ReplaceAll(strings.TrimSuffix(strings.TrimSuffix(file, ".py"), "/__init__"), "/", ".")
		match, factory := webObject.FindStringSubmatch(code), submatch(appFactory, code)
		switch {
		case match != nil && match[2] != "Flask":
			f.kind = "a " + match[2] + " application"
			f.start = "uvicorn " + shellWord(module+":"+match[1]) + " --host 0.0.0.0 --port $PORT"
			if !containsAny(packages, "uvicorn", "standard", "all") {
				f.noteForBuildpacks("uvicorn among the dependencies")
			}
		case match != nil:
			f.addFlask(module+":"+match[1], packages)
		case factory != "" && strings.Contains(code, "Flask("):
			f.addFlask(module+":"+factory+"()", packages)
		case strings.Contains(code, "import streamlit"):
			f.kind = "a Streamlit application"
			f.start = "streamlit run " + shellWord(file) + " --server.port $PORT --server.headless true"
		default:
			continue
		}
		f.port = portNumber(submatch(pythonPort, code))
		f.addVariablesIn(code + repo.code(path.Join(f.dir, "config.py"), path.Join(path.Dir(name), "config.py")))
		if repo.isFile(path.Join(f.dir, "alembic.ini")) {
			f.migrate = "alembic upgrade head"
		}
		return
	}
}

var pythonPort = regexp.MustCompile(`\.run\([^)]*\bport\s*=\s*(\d+)`)

func (f *facts) addFlask(application string, packages []string) {
	application = shellWord(application)
	f.kind, f.start = "a Flask application", "flask --app "+application+" run --host 0.0.0.0 --port $PORT"
	if slices.Contains(packages, "gunicorn") {
		f.start = "gunicorn --bind :$PORT " + application
	}
	if slices.Contains(packages, "migrate") {
		f.migrate = "flask --app " + application + " db upgrade"
	}
}
