package config

import (
	"slices"
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
)

// workerSettings describes a process that runs the service's image in a container of its own.
type workerSettings struct {
	processSettings
	cpu, memory setting[int64]
}

func workerMap() valueType[[]named[workerSettings]] {
	type T = workerSettings
	one := object(table[T]{scope: "a worker", check: checkWorker, keys: append(
		processKeys(checkSidecarEnvName, func(s *T) *processSettings { return &s.processSettings }),
		newKey("cpu", "The CPUs of the worker.",
			parsedText(parseServiceCPU), func(s *T) *setting[int64] { return &s.cpu }),
		newKey("memory", "The memory of the worker.",
			parsedText(parseMemory), func(s *T) *setting[int64] { return &s.memory }),
	)})
	return atMost(maxSidecars, mapOf(checkWorkerName, one))
}

func checkWorkerName(name string) error {
	return checkLabel("worker", name, name == spec.MainContainer || name == spec.GuardContainer)
}

func checkWorker(d *decoder, at position, s *workerSettings) {
	if s.lacksCommand() {
		d.add(at, "this worker has no command, so it would start a second server; add one, such as command: npm run jobs")
	}
	checkProcess(d, &s.processSettings)
}

// size returns a worker's CPU and memory. A default is adjusted so that Cloud Run allows the pair.
func (s *workerSettings) size(service *serviceSettings) (milliCPU, memory int64) {
	milliCPU = sidecarMilliCPU
	for _, more := range []int64{1000, 2000, 4000, 6000, 8000} {
		if _, high := memoryRange(milliCPU); s.memory.or(0) > high {
			milliCPU = more
		}
	}
	milliCPU = s.cpu.or(milliCPU)
	low, high := memoryRange(milliCPU)
	return milliCPU, s.memory.or(min(max(service.memory.or(defaultMemory), low), high))
}

// checkWorkers makes the checks that involve both a worker and its service.
func checkWorkers(d *decoder, s *serviceSettings) {
	workers := s.workers.value
	if len(workers) == 0 {
		return
	}
	if s.cpuIdle.or(false) {
		d.add(s.cpuIdle.at, "cpu_idle: true would stop the workers between requests; remove it")
	}
	if count := s.containers(); count > 1+maxSidecars {
		d.add(s.workers.at, "the service has %d containers with its sidecars and workers, and Cloud Run's limit is %d; "+
			"remove some", count, 1+maxSidecars)
	}
	for i := range workers {
		worker := &workers[i].value
		if sidecar := find(s.sidecars.value, workers[i].name); sidecar != nil {
			d.add(workers[i].key, "%s is also a sidecar, on line %d; rename one of them", quote(sidecar.name), sidecar.key.line)
		}
		milliCPU, memory := worker.size(s)
		checkPair(&d.problemList, worker.cpu, worker.memory, milliCPU, memory)
		checkArgsReach(d, &worker.processSettings, &s.processSettings)
	}
}

// addWorkers adds a service's workers to its sidecars.
func (r *renderer) addWorkers(s *serviceSettings, out *spec.Service) {
	for i := range s.workers.value {
		entry := &s.workers.value[i]
		own := &entry.value
		// The service's values are rendered again, so that each copy counts toward the limit on their size.
		worker := spec.Sidecar{
			Name:      entry.name,
			Image:     out.Image,
			Env:       overrideEnv(r.env(&s.processSettings), r.env(&own.processSettings)),
			Files:     slices.Clone(out.Files),
			Mounts:    slices.Clone(out.Mounts),
			DependsOn: slices.Clone(out.DependsOn),
		}
		worker.MilliCPU, worker.MemoryBytes = own.size(s)
		worker.Command, worker.Args = r.commandOf(&own.processSettings, s, worker.Env)
		if len(worker.Env) > maxEnv {
			r.add(entry.key, "%s and its service together have more than Cloud Run's limit of %d variables; remove some",
				quote(entry.name), maxEnv)
		}
		out.Sidecars = append(out.Sidecars, worker)
	}
	slices.SortFunc(out.Sidecars, func(a, b spec.Sidecar) int { return strings.Compare(a.Name, b.Name) })
}

// commandOf renders the command of a worker or a hook. Without a command of its own, the process runs
// the service's command. It never has the service's args.
func (r *renderer) commandOf(own *processSettings, s *serviceSettings, env []spec.EnvVar) (command, args []string) {
	templates := own.command.value
	if len(templates) == 0 {
		templates = s.command.value
	}
	port := portOf(env, s.port.or(spec.DefaultPort))
	return r.words(templates, port), r.words(own.args.value, port)
}

// overrideEnv returns the variables of both lists, sorted by name. Where both have a name, own wins.
func overrideEnv(inherited, own []spec.EnvVar) []spec.EnvVar {
	env := slices.Concat(own, inherited)
	slices.SortStableFunc(env, func(a, b spec.EnvVar) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(env, func(a, b spec.EnvVar) bool { return a.Name == b.Name })
}
