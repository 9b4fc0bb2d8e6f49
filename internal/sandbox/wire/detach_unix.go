//go:build unix

package wire

import (
	"os/exec"
	"syscall"
)

// Detach keeps the terminal's Ctrl-C from cmd, so that its parent chooses when cmd stops.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
