package sentinel

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const helloChannel = "__sentinel__:hello"

// Hello is what a sentinel announces on each data node every two seconds.
type Hello struct {
	// Addr (host:port) and RunID are the sentinel's.
	Addr, RunID string
	// Epoch is the latest election that it knows of.
	Epoch uint64
	// Master is the name of the master, and MasterAddr its host:port.
	Master, MasterAddr string
	// ConfigEpoch is the election that made it master.
	ConfigEpoch uint64
}

// parseHello reads
//
//	<host>,<port>,<run ID>,<epoch>,<master>,<host>,<port>,<config epoch>
func parseHello(payload string) (Hello, error) {
	f := strings.Split(payload, ",")
	if len(f) != 8 {
		return Hello{}, fmt.Errorf("a message on %s has %d fields, not 8", helloChannel, len(f))
	}
	epoch, epochErr := strconv.ParseUint(f[3], 10, 64)
	configEpoch, configErr := strconv.ParseUint(f[7], 10, 64)
	h := Hello{Addr: address(f[0], f[1]), RunID: f[2], Epoch: epoch, Master: f[4], MasterAddr: address(f[5], f[6]), ConfigEpoch: configEpoch}
	if errors.Join(epochErr, configErr) != nil || h.Addr == "" || h.RunID == "" || h.MasterAddr == "" {
		return Hello{}, fmt.Errorf("a message on %s has a bad address, run ID or epoch", helloChannel)
	}
	return h, nil
}
