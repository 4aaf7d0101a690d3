// Barerelay copies bytes between each TCP connection and an agent of its own, and looks at none of
// them. The benchmark takes it for the least that any relay in Go can cost. Usage: barerelay PORT AGENT
package main

import (
	"io"
	"log"
	"net"
	"os"
	"os/exec"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Args[1])
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go relay(conn)
		}
	}
	log.Fatal(err)
}

func relay(conn net.Conn) {
	defer conn.Close()
	plain := struct{ io.ReadWriter }{conn} // so that the bytes pass through this process
	agent := exec.Command(os.Args[2])
	agent.Stdin, agent.Stdout = plain, plain
	_ = agent.Run()
}
