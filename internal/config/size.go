package config

import "errors"

// memoryRange returns the least and the most memory that Cloud Run allows with an amount of CPU.
func memoryRange(milliCPU int64) (low, high int64) {
	switch {
	case milliCPU < 500:
		return 128 * mebibyte, 512 * mebibyte
	case milliCPU < 1000:
		return 128 * mebibyte, gibibyte
	case milliCPU <= 2000:
		return 128 * mebibyte, milliCPU / 1000 * 4 * gibibyte
	case milliCPU == 4000:
		return 2 * gibibyte, 16 * gibibyte
	default:
		return 4 * gibibyte, milliCPU / 1000 * 4 * gibibyte
	}
}

// containers counts the containers of an instance, without the guard.
func (s *serviceSettings) containers() int { return 1 + len(s.sidecars.value) + len(s.workers.value) }

// size returns the total CPU and memory of a service's containers.
func (s *serviceSettings) size() (milliCPU, memory int64) {
	milliCPU, memory = s.cpu.or(defaultMilliCPU), s.memory.or(defaultMemory)
	for i := range s.sidecars.value {
		sidecar := &s.sidecars.value[i].value
		milliCPU += sidecar.cpu.or(sidecarMilliCPU)
		memory += sidecar.memory.or(defaultMemory)
	}
	for i := range s.workers.value {
		workerCPU, workerMemory := s.workers.value[i].value.size(s)
		milliCPU, memory = milliCPU+workerCPU, memory+workerMemory
	}
	return milliCPU, memory
}

// counted returns the words that tell which other containers a total includes.
func (s *serviceSettings) counted() string {
	switch hasSidecars, hasWorkers := len(s.sidecars.value) > 0, len(s.workers.value) > 0; {
	case hasSidecars && hasWorkers:
		return " with the sidecars and workers"
	case hasSidecars:
		return " with the sidecars"
	case hasWorkers:
		return " with the workers"
	}
	return ""
}

func checkSize(d *decoder, s *serviceSettings) {
	checkPair(&d.problemList, s.cpu, s.memory, s.cpu.or(defaultMilliCPU), s.memory.or(defaultMemory))
	if s.sidecars.invalid() || s.workers.invalid() {
		return
	}
	cpu, memory := s.size()
	if cpu < 1000 && s.concurrency.or(1) > 1 {
		d.add(s.concurrency.at, "concurrency must be 1 with less than 1 CPU; remove it or raise cpu")
	}
	switch tooSmall := cpu < 1000 || memory < 512*mebibyte; {
	case tooSmall && len(s.workers.value) > 0:
		d.add(s.workers.at, "workers need at least 1 CPU and 512Mi of memory in all, and the containers have %s and %s; "+
			"raise cpu or memory", formatCPU(cpu), formatMemory(memory))
	case tooSmall && !s.cpuIdle.or(true):
		d.add(s.cpuIdle.at, "cpu_idle: false needs at least 1 CPU and 512Mi of memory; remove it or raise them")
	}
	if s.containers() > 1 && (cpu > maxMilliCPU || memory > maxMemory) {
		d.add(s.sidecars.positionOr(s.workers.at),
			"the containers have %s CPUs and %s together, and Cloud Run's limit is %s and %s; lower them",
			formatCPU(cpu), formatMemory(memory), formatCPU(maxMilliCPU), formatMemory(maxMemory))
	}
}

// checkPair checks one container's memory against its CPU. milliCPU and bytes are the values of the two
// settings, or their defaults.
func checkPair(problems *problemList, cpu, memory setting[int64], milliCPU, bytes int64) {
	low, high := memoryRange(milliCPU)
	alreadyReported := cpu.invalid() || memory.invalid()
	if !alreadyReported && (bytes < low || bytes > high) {
		problems.add(memory.positionOr(cpu.at), "memory is %s, but Cloud Run pairs %s CPU with %s to %s; "+
			"change memory or cpu", formatMemory(bytes), formatCPU(milliCPU), formatMemory(low), formatMemory(high))
	}
}

func checkSidecarPair(problems *problemList, s *containerSettings) {
	checkPair(problems, s.cpu, s.memory, s.cpu.or(sidecarMilliCPU), s.memory.or(defaultMemory))
}

// MismatchedSidecars returns a Problem for each sidecar whose memory does not fit its CPU. Parse accepts
// such a sidecar unless it is built, because Cloud Run may check only the totals, and so the file may be in use.
func (f *File) MismatchedSidecars() Problems {
	found := problemList{file: f.path}
	for i := range f.Services {
		sidecars := f.Services[i].settings.sidecars.value
		for j := range sidecars {
			checkSidecarPair(&found, &sidecars[j].value)
		}
	}
	problems, _ := errors.AsType[Problems](found.err())
	return problems
}
