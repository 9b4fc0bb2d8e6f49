package detect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
)

var (
	gemLine      = regexp.MustCompile(`(?m)^\s*gem\s+["']([\w-]+)`)
	railsAdapter = regexp.MustCompile(`adapter:\s*["']?(\w+)`)
)

func readRuby(repo *repository, dir string) *facts {
	f := &facts{source: repo.first(dir, "Gemfile"), dir: dir, startAtBuild: true}
	if f.source == "" || !repo.isFile(path.Join(dir, "config.ru")) {
		return nil
	}
	var gems []string
	for _, match := range gemLine.FindAllStringSubmatch(repo.text(f.source), 500) {
		gems = append(gems, match[1])
	}
	adapter := submatch(railsAdapter, repo.code(path.Join(dir, "config/database.yml")))
	f.database = cmp.Or(engineIn(adapter), engineIn(repo.code(f.source)))
	f.redis = containsAny(gems, "sidekiq", "resque", "redis")
	if !repo.isFile(path.Join(dir, "config/application.rb")) {
		f.kind, f.start = "a Rack application", "bundle exec rackup --host 0.0.0.0 --port $PORT"
		return f
	}
	f.kind, f.start = "a Rails application", "bundle exec rails server --binding 0.0.0.0 --port $PORT"
	f.needsNoPort = true
	f.migrate, f.memory = "bundle exec rails db:prepare", "1Gi"
	f.decideSecret("SECRET_KEY_BASE", Secret{Generate: true})
	f.decide("RAILS_ENV", "production")
	f.decide("RAILS_LOG_TO_STDOUT", "1")
	f.decide("RAILS_SERVE_STATIC_FILES", "1")
	if slices.Contains(gems, "sidekiq") {
		f.addWorker("sidekiq", "bundle exec sidekiq")
	}
	if f.database == postgresEngine && repo.first(dir, "db/queue_schema.rb", "db/cache_schema.rb") != "" {
		f.note(Needed, "more `databases`, as CACHE_DATABASE_URL, QUEUE_DATABASE_URL and CABLE_DATABASE_URL")
	}
	if repo.first(dir, "config/credentials.yml.enc", "config/credentials/production.yml.enc") != "" {
		f.note(Needed, "RAILS_MASTER_KEY, if the application reads its encrypted credentials")
	}
	return f
}
