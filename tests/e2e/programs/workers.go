// Uses what Go's runtime needs: threads, preemption by signal, the poller, timers and child processes.
package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	go func() {
		for {
		}
	}()
	time.Sleep(10 * time.Millisecond)
	runtime.GC() // returns only if a signal can stop the loop above

	reader, writer, err := os.Pipe()
	must(reader, err)
	go func() {
		must(writer.Write(must(os.ReadFile("/usr/bin/bash"))))
		writer.Close()
	}()
	fmt.Println(must(io.Copy(io.Discard, reader)))
	fmt.Printf("%s", must(exec.Command("echo", "from a child").Output()))
}
