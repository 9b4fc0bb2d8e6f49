package detect

import (
	"path"
	"regexp"
	"strings"
)

var (
	// serverPort matches a web server's port in a file of properties or of YAML.
	serverPort = regexp.MustCompile(`(?m)^(?:server\.port\s*[=:]|(?:server|http):\s*\n(?:[ \t]+.*\n)*?[ \t]{1,4}port:)` +
		`[ \t]*(\d+)`)
	jdbcScheme = regexp.MustCompile(`jdbc:(\w+):`)
	jvmServer  = regexp.MustCompile(`spring-boot|springframework\.boot|quarkus|micronaut|ktor|javalin|dropwizard`)
)

func readJVM(repo *repository, dir string) *facts {
	f := &facts{source: repo.first(dir, "pom.xml", "build.gradle", "build.gradle.kts"), dir: dir}
	framework := jvmServer.FindString(repo.text(f.source))
	if framework == "" {
		return nil
	}
	f.kind, f.memory, f.needsNoPort = "a JVM application", "1Gi", true
	if !strings.HasPrefix(framework, "spring") {
		return f
	}
	// Only the default profile counts. A project often has drivers for databases that it does not use.
	settings := repo.code(repo.first(path.Join(dir, "src/main/resources"),
		"application.properties", "application.yml", "application.yaml"))
	settings, _, _ = strings.Cut(settings, "\n---")
	f.kind, f.port = "a Spring Boot application", portNumber(submatch(serverPort, settings))
	switch f.database = engineIn(submatch(jdbcScheme, settings)); f.database {
	case postgresEngine:
		f.locatesDatabase = true
		for name, part := range map[string]string{"DB_HOST": "host", "DB_PORT": "port", "DB_NAME": "name",
			"SPRING_DATASOURCE_USERNAME": "user", "SPRING_DATASOURCE_PASSWORD": "password"} {
			f.decideSecret(name, Secret{Database: mainDatabase, Part: part})
		}
		f.decide("SPRING_DATASOURCE_URL", literal("jdbc:postgresql://${DB_HOST}:${DB_PORT}/${DB_NAME}"))
		f.note(Needed, "a database server with an address in the policy, because JDBC cannot use Cloud SQL's socket")
	case mysqlEngine:
		f.locatesDatabase = true
		f.decide("SPRING_DATASOURCE_URL", "jdbc:mysql://127.0.0.1:3306/app")
		f.decide("SPRING_DATASOURCE_USERNAME", "root")
		f.note(Needed, "an empty spring.datasource.password, because the MySQL sidecar has no password")
	}
	return f
}
