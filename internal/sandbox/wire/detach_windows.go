package wire

import (
	"os/exec"
	"syscall"
)

// Detach keeps the terminal's Ctrl-C from cmd, so that its parent chooses when cmd stops.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
