//go:build !linux

package process

// Descendants lists the processes below this one. Only Linux can tell.
func Descendants() []int { return nil }

// Descends reports whether pid is below this process. Only Linux can tell.
func Descends(int) bool { return false }

// Usage sums the CPU time and resident memory of process trees. Only Linux can tell.
func Usage([]int) (cpuSeconds float64, residentBytes int64) { return 0, 0 }

// CanSandbox reports whether a Sandbox has any effect. It needs Linux.
func CanSandbox() bool { return false }
