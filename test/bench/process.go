package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// procField returns a value from a file of "name: value" lines, or "".
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	if m := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.+)$`).FindSubmatch(text); m != nil {
		return string(m[1])
	}
	return ""
}

func machine() string {
	text := fmt.Sprintf("%d cores, %s/%s, %s", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	if model := procField("/proc/cpuinfo", "model name"); model != "" {
		text += ", " + model
	}
	if load, err := os.ReadFile("/proc/loadavg"); err == nil {
		text += ", five-minute load " + strings.Fields(string(load))[1] + " at the end"
	}
	return text
}

// peakMiB adds up the peak resident memory of a process and its running descendants.
func peakMiB(pid int) (float64, error) {
	kib, err := strconv.ParseFloat(strings.TrimSuffix(procField(fmt.Sprintf("/proc/%d/status", pid), "VmHWM"), " kB"), 64)
	if err != nil {
		return 0, fmt.Errorf("/proc has no peak memory for process %d", pid)
	}
	total := kib / 1024
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		// A thread or a child process may exit at any time. It then counts as zero.
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			id, _ := strconv.Atoi(child)
			mib, _ := peakMiB(id)
			total += mib
		}
	}
	return total, nil
}

// cpuTime is a process's user and system time, in steps of 10 ms.
func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system time.Duration
	_, err = fmt.Sscan(afterName[11]+" "+afterName[12], &user, &system)
	return (user + system) * 10 * time.Millisecond, err
}
