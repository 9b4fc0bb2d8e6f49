package detect

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	healthRequest = regexp.MustCompile(`(https://)?\b(?:localhost|127\.0\.0\.1|0\.0\.0\.0)(?::(\d+))?(/[\w./~-]*)?`)
	healthClient  = regexp.MustCompile(`\b(?:curl|wget|fetch|urlopen|requests\.get|http\.get)\b`)
)

// healthURL returns the port and path of a health check that is a plain HTTP request.
func (u *composeUnit) healthURL() (port int, path string) {
	if u.HealthCheck == nil || u.HealthCheck.Disable {
		return 0, ""
	}
	line := strings.Join(u.HealthCheck.Test, " ")
	match := healthRequest.FindStringSubmatch(line)
	if match == nil || match[1] != "" || !healthClient.MatchString(line) || strings.Contains(line, match[0]+":$") {
		return 0, ""
	}
	if randomText.MatchString(match[3]) {
		return 0, ""
	}
	return cmp.Or(portNumber(match[2]), 80), cmp.Or(match[3], "/")
}

// declaredPort returns the HTTP port that the Compose file gives the container, or 0.
func (u *composeUnit) declaredPort() int {
	if u.image != nil && u.Build.Target != "" && u.Build.Target != u.image.stage && u.image.port != 0 {
		return 0 // The file's ports are those of the development stage, which is not the one that is built.
	}
	var ports []int
	for _, port := range u.Ports {
		if port.Protocol != "udp" {
			ports = append(ports, int(port.Target))
		}
	}
	for _, label := range slices.Sorted(maps.Keys(u.Labels)) {
		if strings.HasSuffix(label, ".loadbalancer.server.port") {
			ports = append(ports, portNumber(u.Labels[label]))
		}
	}
	health, _ := u.healthURL()
	ports = append(ports, health, portInCommand(strings.Join(slices.Concat(u.out.Command, u.out.Args), " ")))
	for _, port := range u.Expose {
		ports = append(ports, portNumber(strings.TrimSuffix(port, "/tcp")))
	}
	ports = slices.DeleteFunc(ports, func(port int) bool { return port == 0 || slices.Contains(otherPorts, port) })
	if len(ports) == 0 {
		return 0
	}
	return ports[0]
}

// imagePort returns the port that the service's variables or its image suggest, or 0.
func (u *composeUnit) imagePort() int {
	image := cmp.Or(u.image, &dockerfile{base: u.Image})
	if u.isProxy() {
		if match := proxyListens.FindStringSubmatch(u.baked); match != nil {
			return portNumber(match[1])
		}
	}
	bound := listenAddress.FindStringSubmatch(strings.Join(slices.Sorted(maps.Values(u.variables)), "\n"))
	if bound != nil {
		return portNumber(bound[1])
	}
	return cmp.Or(portNumber(u.variables["PORT"]), image.likelyPort(),
		defaultPortOf(strings.Join(slices.Concat(u.out.Command, u.out.Args), " ")))
}

var (
	proxyListens  = regexp.MustCompile(`\blisten\s+(\d+)\s*(?:default_server\s*)?;`)
	listenAddress = regexp.MustCompile(`(?m)^(?:http://)?(?:0\.0\.0\.0|[+*]):(\d+)$`)
)

// portFrom returns the port at which a caller's variables or files reach u, or 0.
func (u *composeUnit) portFrom(caller *composeUnit) int {
	if caller.calledPorts == nil {
		caller.calledPorts = map[string]int{}
		text := caller.baked + "\n" + strings.Join(slices.Sorted(maps.Values(caller.variables)), "\n")
		for _, address := range composeAddress.FindAllStringSubmatch(text, -1) {
			if port := portNumber(address[3]); port != 0 && caller.calledPorts[address[2]] == 0 {
				caller.calledPorts[address[2]] = port
			}
		}
	}
	return cmp.Or(caller.calledPorts[u.Name], caller.calledPorts[u.ContainerName], caller.calledPorts[u.Hostname])
}

// convertProbe turns a health check that is an HTTP request into a startup probe.
func (r *composeReader) convertProbe(u *composeUnit) {
	if u.role != roleWeb || u.HealthCheck == nil || u.HealthCheck.Disable {
		return
	}
	port, path := u.healthURL()
	if path == "" {
		r.note(Dropped, "%s: the health check is not a plain HTTP request, so Cloud Run waits for the port instead.",
			u.Name)
		return
	}
	// Compose's timings suit a check that runs forever. A start is checked often, for Cloud Run's 240 seconds.
	u.out.StartupProbe = &Probe{HTTP: HTTPProbe{Path: path}, Period: "2s", FailureThreshold: 120}
	if port != u.out.Port {
		u.out.StartupProbe.HTTP.Port = port
	}
	if name := u.hostListVariable(); name != "" {
		u.out.StartupProbe = nil
		r.note(Dropped, "%s: the health check is not a probe, because %s would refuse a probe's host.", u.Name, name)
	}
}

// hostListVariable returns the variable that limits the application to the preview's host, or "".
func (u *composeUnit) hostListVariable() string {
	for _, name := range slices.Sorted(maps.Keys(u.out.Env)) {
		if strings.Contains(name, "ALLOWED_HOST") && u.out.Env[name] != "*" {
			return name
		}
	}
	return ""
}
