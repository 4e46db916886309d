package redistest

import (
	"os"
	"os/exec"
	"runtime"
)

// process is one run of a server.
type process struct {
	*os.Process
	exited chan struct{}
}

// spawn starts cmd so that, where the system can, it dies with this process.
func spawn(cmd *exec.Cmd) (*process, error) {
	dieWithParent(cmd)
	started := make(chan error)
	exited := make(chan struct{})
	go func() {
		// To Linux the parent is the thread that forked, so keep that thread alive.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // servers are killed on purpose
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return &process{Process: cmd.Process, exited: exited}, nil
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// kill returns once the process is gone, which it may be already.
func (p *process) kill() {
	_ = p.Kill()
	<-p.exited
}
