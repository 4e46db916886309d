package redistest

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports lie below every system's ephemeral range, so that no outgoing
// connection takes one while its server is down.
const (
	loopback  = "127.0.0.1"
	firstPort = 10000
	portCount = 10000
	busOffset = 10000 // Cluster's bus listens this far above the client port
)

// reservePort returns a free TCP port that no other user of this package, in
// any process, is given until the test ends. The reservation is the UDP port of
// the same number: the kernel grants it once, and frees it if the process dies.
func reservePort(t TB) int {
	t.Helper()
	var port int
	await(t, "a free port", func() error {
		port = firstPort + rand.IntN(portCount)
		reservation, err := net.ListenPacket("udp", loopbackAddr(port))
		if err != nil {
			return err
		}
		if err := checkFree(port, port+busOffset); err != nil {
			_ = reservation.Close()
			return err
		}
		closeAtCleanup(t, reservation)
		return nil
	})
	return port
}

func checkFree(ports ...int) error {
	for _, port := range ports {
		listener, err := net.Listen("tcp", loopbackAddr(port))
		if err != nil {
			return err
		}
		_ = listener.Close()
	}
	return nil
}

func loopbackAddr(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}
