// Redisbus inspects and repairs queues, sends and follows messages, and checks a
// server for what silently breaks messaging. Run "redisbus help", or see
// docs/operating.md.
package main

import (
	"bufio"
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
)

func main() {
	logging.Disable() // go-redis would log what the verbs report
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	a := &app{output: output{stdout: bufio.NewWriter(os.Stdout)}}
	os.Exit(a.execute(ctx))
}

// app is one run of the command.
type app struct {
	output
	server server
	rdb    redis.UniversalClient // set while a verb runs
	begun  bool                  // the command line was accepted
}

func (a *app) execute(ctx context.Context) (exitCode int) {
	cmd, err := a.root().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code := exitCodeOf(err)
	switch {
	case !a.begun:
		code = exitUsage
	case ctx.Err() != nil:
		code = exitInterrupted
	}
	complain(err)
	if code == exitUsage {
		note("Run '%s --help' for usage.", cmd.CommandPath())
	}
	return code
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "redisbus",
		Short: "Inspect, repair and follow redisbus queues and channels",
		Long: `Inspect, repair and follow redisbus queues and channels.

A fan-out's group is the queue '{fanout}:group'.

Exit codes: 1 failed, 2 wrong usage, 3 no such queue or dead letter, 4 cannot
connect, 5 doctor found a fault, 130 interrupted.`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.server.addFlags(root)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON object a line")
	root.AddCommand(
		a.statsCommand(), a.jobsCommand(), a.workersCommand(), a.deadCommand(),
		a.pauseCommand(), a.resumeCommand(), a.purgeCommand(),
		a.enqueueCommand(), a.publishCommand(),
		a.subscribeCommand(), a.watchCommand(), a.sentinelCommand(),
		a.doctorCommand(),
	)
	return root
}

// action is what a verb does with its arguments.
type action func(ctx context.Context, args []string) error

// verb returns a cobra RunE that runs do, and fails if its output was not written.
func (a *app) verb(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.begun = true
		err := do(cmd.Context(), args)
		if flushErr := a.stdout.Flush(); err == nil {
			err = flushErr
		}
		return err
	}
}

// connected is verb for an action that needs a.rdb.
func (a *app) connected(do action) func(*cobra.Command, []string) error {
	return a.verb(func(ctx context.Context, args []string) (err error) {
		if a.rdb, err = a.server.connect(ctx); err != nil {
			return err
		}
		defer a.rdb.Close()
		return do(ctx, args)
	})
}
