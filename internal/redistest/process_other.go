//go:build !linux

package redistest

import "os/exec"

// dieWithParent has no equivalent here: a test binary that crashes leaves its
// servers running.
func dieWithParent(*exec.Cmd) {}
