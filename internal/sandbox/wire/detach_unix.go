//go:build unix

package wire

import (
	"os/exec"
	"syscall"
)

// Detach stops Ctrl-C in the terminal from reaching cmd, so that the parent decides when cmd stops.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
