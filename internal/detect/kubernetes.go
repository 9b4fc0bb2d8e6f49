package detect

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// containerLine matches the lines of a manifest that name an image or a port. Manifests are often
	// templates, which a YAML parser refuses.
	containerLine = regexp.MustCompile(`(?m)^[ \t-]*(image|containerPort):[ \t]*["']?([^\s"']+)`)
	stockImage    = regexp.MustCompile(`(?:^|/)(?:redis|valkey|postgres|mysql|mariadb|mongo|memcached|rabbitmq|nginx|` +
		`envoy|busybox|elasticsearch|prometheus|grafana|cloud-sql-proxy)(?:[:@]|$)`)
)

// readKubernetes returns the port that most containers of the application list first.
func readKubernetes(repo *repository) *facts {
	names := repo.findUnder(".", func(name string) bool {
		extension := path.Ext(name)
		return (extension == ".yaml" || extension == ".yml") && !strings.Contains(name, "lock")
	})
	var best *facts
	votes := map[int]int{}
	for _, name := range names[:min(len(names), 200)] {
		text := repo.text(name)
		if !strings.Contains(text, "containerPort") {
			continue
		}
		skip := false
		for _, match := range containerLine.FindAllStringSubmatch(text, 100) {
			port := portNumber(match[2])
			if match[1] == "image" {
				skip = stockImage.MatchString(match[2])
			} else if !skip && port != 0 && !slices.Contains(otherPorts, port) {
				skip = true
				if votes[port]++; best == nil || votes[port] > votes[best.port] {
					best = &facts{source: name, port: port}
				}
			}
		}
	}
	return best
}
